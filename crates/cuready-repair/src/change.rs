//! The record of a change to one image (a cubin or a PTX module), and of how the result was checked.

use cuready_arch::{Compression, Image};
pub use cuready_diagnose::repair::ChangeKind;

/// How the result of a change was checked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verification {
    /// Only the way of storing the code has changed, so there was nothing to check.
    CodeUnchanged,
    /// The assembler of this name accepted the code.
    Assembler(String),
    /// No assembler was available, but the instruction table allows every instruction in the code.
    Table,
    /// No assembler was available, and the instruction table could not decide.
    None,
}

impl Verification {
    /// Whether an assembler accepted the code, or none had to.
    pub fn is_verified(&self) -> bool {
        matches!(self, Self::CodeUnchanged | Self::Assembler(_))
    }
}

/// A change to one image.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageChange {
    /// The kind of change.
    pub action: ChangeKind,
    /// The image or the encoding before.
    pub from: String,
    /// The image or the encoding after; empty for an image that was removed.
    pub to: String,
    /// How the result was checked.
    pub check: Verification,
    /// Whether the code was built for a higher target, or another suffix, than it has now.
    pub(crate) is_for_other_gpu: bool,
}

impl ImageChange {
    pub(crate) fn lowering(from: Image, to: Image, check: Verification) -> Self {
        let is_for_other_gpu = from.target > to.target || from.target.suffix != to.target.suffix;
        let action = match from.target == to.target {
            _ if to.is_sass() => ChangeKind::Compile,
            true => ChangeKind::LowerIsa,
            false => ChangeKind::Retarget,
        };
        Self { action, from: from.described(), to: to.described(), check, is_for_other_gpu }
    }

    pub(crate) fn reencoding(from: &str, to: &str) -> Self {
        let (action, check) = (ChangeKind::Reencode, Verification::CodeUnchanged);
        Self { action, from: from.into(), to: to.into(), check, is_for_other_gpu: false }
    }

    pub(crate) fn removal(image: Image) -> Self {
        Self { action: ChangeKind::Remove, ..Self::reencoding(&image.described(), "") }
    }

    pub(crate) fn repacking(from: Image, to: Image) -> Self {
        let [from, to] = [from, to].map(|image| match image.compression {
            Compression::None => "plain",
            Compression::Lz4 => "LZ4",
            Compression::Zstd => "zstd",
            Compression::Group => "a group",
        });
        Self::reencoding(from, to)
    }
}
