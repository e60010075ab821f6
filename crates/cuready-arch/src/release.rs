//! CUDA releases, with the PTX ISA and the driver that came with each.
//!
//! The figures are from NVIDIA's PTX ISA release history and CUDA toolkit release notes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A CUDA release such as 12.8. It is neither a driver's version nor a PTX ISA's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CudaVersion {
    /// The 12 of 12.8.
    pub major: u32,
    /// The 8 of 12.8.
    pub minor: u32,
}

/// A version of the PTX instruction set, as in `.version 8.7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PtxVersion {
    /// The 8 of 8.7.
    pub major: u32,
    /// The 7 of 8.7.
    pub minor: u32,
}

/// The first number of a driver's version. Drivers are compared by this alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Branch(pub u32);

struct Release {
    cuda: CudaVersion,
    isa: PtxVersion,
    /// The first branch that knows the ISA, which can precede the toolkit's own driver.
    branch: Branch,
}

const fn release(cuda: u32, isa: u32, branch: u32) -> Release {
    Release {
        cuda: CudaVersion::new(cuda / 10, cuda % 10),
        isa: PtxVersion { major: isa / 10, minor: isa % 10 },
        branch: Branch(branch),
    }
}

/// Versions are written without their dot: CUDA 12.8 has ISA 8.7 and driver 570.
const RELEASES: &[Release] = &[
    release(30, 20, 195),
    release(31, 21, 256),
    release(32, 22, 260),
    release(40, 23, 270),
    release(41, 30, 285),
    release(42, 30, 295),
    release(50, 31, 302),
    release(55, 32, 319),
    release(60, 40, 331),
    release(65, 41, 340),
    release(70, 42, 346),
    release(75, 43, 352),
    release(80, 50, 361),
    release(90, 60, 384),
    release(91, 61, 387),
    release(92, 62, 396),
    release(100, 63, 400),
    release(101, 64, 418),
    release(102, 65, 440),
    release(110, 70, 445),
    release(111, 71, 455),
    release(112, 72, 460),
    release(113, 73, 465),
    release(114, 74, 470),
    release(115, 75, 495),
    release(116, 76, 510),
    release(117, 77, 515),
    release(118, 78, 520),
    release(120, 80, 525),
    release(121, 81, 530),
    release(122, 82, 535),
    release(123, 83, 545),
    release(124, 84, 550),
    release(125, 85, 555),
    release(126, 85, 560),
    release(127, 86, 565),
    release(128, 87, 570),
    release(129, 88, 575),
    release(130, 90, 580),
    release(131, 91, 590),
    release(132, 92, 595),
    release(133, 93, 610),
    release(134, 94, 615),
    release(135, 95, 620),
];

const NEWEST: &Release = &RELEASES[RELEASES.len() - 1];

/// Reads `A.B` at the start of the text, ignoring whatever follows.
fn leading_pair(text: &str) -> Option<(u32, u32)> {
    let (major, rest) = text.split_once('.')?;
    let minor = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

impl CudaVersion {
    /// The newest release that is known.
    pub const NEWEST: Self = NEWEST.cuda;

    /// The release `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Reads `12.8` at the start of the text.
    pub fn parse(text: &str) -> Option<Self> {
        leading_pair(text).map(|(major, minor)| Self { major, minor })
    }

    /// Whether NVIDIA made a release with this number.
    pub fn is_known(self) -> bool {
        RELEASES.iter().any(|release| release.cuda == self)
    }

    /// The first driver branch that supports all of this release.
    pub fn branch(self) -> Branch {
        if self > NEWEST.cuda {
            return Branch::FUTURE;
        }
        let release = RELEASES.iter().rfind(|release| release.cuda <= self);
        release.map_or(Branch(0), |release| release.branch)
    }

    /// The Linux driver branch that came with this release's toolkit.
    pub(crate) fn shipped_branch(self) -> Branch {
        match self.branch().0 {
            361 => Branch(367),
            387 => Branch(390),
            400 => Branch(410),
            445 => Branch(450),
            same => Branch(same),
        }
    }

    /// The oldest driver for this release's runtime and machine code. From CUDA 11 on, any driver
    /// of the same major release will do; PTX still needs [`PtxVersion::branch`].
    pub fn runtime_branch(self) -> Branch {
        match self.major {
            ..=10 => self.shipped_branch(),
            major => Self::new(major, 0).shipped_branch(),
        }
    }
}

impl PtxVersion {
    /// Reads `8.7` at the start of the text.
    pub fn parse(text: &str) -> Option<Self> {
        leading_pair(text).map(|(major, minor)| Self { major, minor })
    }

    /// The first release that writes this ISA; `None` if it is newer than the tables.
    pub fn cuda(self) -> Option<CudaVersion> {
        let release = RELEASES.iter().find(|release| release.isa >= self);
        release.map(|release| release.cuda)
    }

    /// The first driver branch that compiles this ISA.
    pub fn branch(self) -> Branch {
        self.cuda().map_or(Branch::FUTURE, CudaVersion::branch)
    }
}

impl Branch {
    /// Stands for whichever branch follows the newest in the tables.
    pub const FUTURE: Self = Self(NEWEST.branch.0 + 1);

    /// The first branch that reads zstd-compressed fatbin entries.
    pub const ZSTD: Self = Self(550);

    /// The driver of CUDA 13.4, whose nvcc is the first to group entries. Driver 580 skips them.
    pub const GROUPS: Self = Self(615);

    /// The driver of CUDA 13.2 (JetPack 7.2), from which a Jetson Orin runs what is built for Arm
    /// servers, including machine code for sm_80 and sm_86. The source is the table
    /// `DEVICE_REQUIREMENT_POST_JETSON_SBSA_UNIFICATION` in PyTorch's `torch/cuda/__init__.py`.
    /// Before it, such code was seen both to fail (vllm-project/vllm#19328) and to run
    /// (bitsandbytes-foundation/bitsandbytes#1941), and NVIDIA does not promise that it runs.
    pub const UNIFIED_ARM: Self = Self(595);

    fn release(self) -> Option<&'static Release> {
        RELEASES.iter().rfind(|release| release.branch <= self).filter(|_| self < Self::FUTURE)
    }

    /// The branches that brought a CUDA release, oldest first. One that brought two comes twice.
    pub fn known() -> impl DoubleEndedIterator<Item = Self> {
        RELEASES.iter().map(|release| release.branch)
    }

    /// The newest CUDA release that this branch supports in full.
    pub fn cuda(self) -> Option<CudaVersion> {
        self.release().map(|release| release.cuda)
    }

    /// The newest PTX ISA that this branch compiles.
    pub fn isa(self) -> Option<PtxVersion> {
        self.release().map(|release| release.isa)
    }

    /// "driver 550 or newer", for use in a sentence.
    pub fn or_newer(self) -> String {
        if self >= Self::FUTURE {
            format!("a driver newer than {}", NEWEST.branch.0)
        } else {
            format!("driver {} or newer", self.0)
        }
    }
}

impl fmt::Display for CudaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl fmt::Display for PtxVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl fmt::Display for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::FUTURE {
            write!(f, ">{}", NEWEST.branch.0)
        } else {
            write!(f, "{}", self.0)
        }
    }
}
