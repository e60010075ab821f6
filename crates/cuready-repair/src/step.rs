//! What was done to an image, and what vouches for it.

use cuready_arch::{Compression, Image};
use schemars::JsonSchema;
use serde::Serialize;

/// A kind of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// PTX gets a lower `.target`.
    Retarget,
    /// PTX gets an older `.version`.
    LowerIsa,
    /// Machine code is made from PTX.
    Compile,
    /// The same code is stored in another way.
    Reencode,
    /// An image that the driver would prefer, and cannot load, is taken out.
    Remove,
}

/// What vouches for a change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// The code itself is as it was.
    Needless,
    /// This assembler took it.
    By(String),
    /// No assembler was at hand, but the table knows each of its words to be allowed.
    Table,
    /// No assembler was at hand.
    None,
}

impl Check {
    /// Whether an assembler took the code, or none had to.
    pub fn is_verified(&self) -> bool {
        matches!(self, Self::Needless | Self::By(_))
    }
}

/// A change to one image.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    /// Its kind.
    pub action: Action,
    /// The image or the encoding before.
    pub from: String,
    /// The same after; empty for what was removed.
    pub to: String,
    /// What vouches for it.
    pub check: Check,
    /// Whether the code was built for a GPU that it now only stands in for.
    pub(crate) is_moved: bool,
}

impl Step {
    pub(crate) fn lowering(from: Image, to: Image, check: Check) -> Self {
        let is_moved = from.target > to.target || from.target.suffix != to.target.suffix;
        let action = match from.target == to.target {
            _ if to.is_sass() => Action::Compile,
            true => Action::LowerIsa,
            false => Action::Retarget,
        };
        Self { action, from: from.described(), to: to.described(), check, is_moved }
    }

    pub(crate) fn reencoding(from: &str, to: &str) -> Self {
        let (action, check) = (Action::Reencode, Check::Needless);
        Self { action, from: from.into(), to: to.into(), check, is_moved: false }
    }

    pub(crate) fn removal(image: Image) -> Self {
        Self { action: Action::Remove, ..Self::reencoding(&image.described(), "") }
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
