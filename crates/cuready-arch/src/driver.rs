//! A driver, as a user names it or as it reports itself.

use std::fmt;
use std::str::FromStr;

use crate::{Branch, Capability, CudaVersion, DriverVersion};

/// An NVIDIA driver. Displays as `driver 470.42.01 (CUDA 11.4)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Driver {
    branch: Branch,
    cuda: Option<CudaVersion>,
    version: Option<DriverVersion>,
}

/// Text that names no driver.
#[derive(Debug, thiserror::Error)]
#[error("expected a driver version such as 470.42.01 or 470, or a CUDA release such as cuda11.4")]
pub struct DriverError;

impl Driver {
    /// A driver that reported `cuda`. That report decides what it can do: on WSL and Jetson the
    /// version in the library's name says nothing about it.
    pub fn reporting(cuda: CudaVersion, version: Option<DriverVersion>) -> Self {
        Self { branch: cuda.branch(), cuda: Some(cuda), version }
    }

    /// Its full version, where that is known.
    pub fn version(&self) -> Option<&DriverVersion> {
        self.version.as_ref()
    }

    /// The branch that stands for this driver in comparisons.
    pub fn branch(&self) -> Branch {
        self.branch
    }

    /// Whether this driver came after the last branch for the GPU.
    pub fn has_dropped(&self, gpu: Capability) -> bool {
        self.branch.has_dropped(gpu)
    }
}

impl Branch {
    /// Whether this branch came after the last one for the GPU.
    pub fn has_dropped(self, gpu: Capability) -> bool {
        // A last branch goes on past its number (474 on Windows), but never to another CUDA.
        gpu.last_driver().is_some_and(|last| self > last && self.cuda() != last.cuda())
    }
}

impl FromStr for Driver {
    type Err = DriverError;

    fn from_str(text: &str) -> Result<Self, DriverError> {
        let text = text.trim().to_ascii_lowercase();
        let release =
            text.strip_prefix("cuda").map(|rest| rest.trim_start_matches([' ', '-', '_']));
        let version = release.unwrap_or_else(|| text.trim_start_matches('r'));
        let numbers: Result<Vec<u32>, _> = version.split('.').map(str::parse).collect();
        match (release, numbers.map_err(|_| DriverError)?.as_slice()) {
            (None, &[branch @ 100..=9999, ..]) => Ok(Self {
                branch: Branch(branch),
                cuda: Branch(branch).cuda(),
                version: DriverVersion::parse(version),
            }),
            // No driver is numbered this low, so "12.4" can only be what nvidia-smi calls CUDA.
            (_, &[major @ 3..=99, minor, ..]) => {
                Ok(Self::reporting(CudaVersion::new(major, minor), None))
            }
            (Some(_), &[major @ 3..=99]) => Ok(Self::reporting(CudaVersion::new(major, 0), None)),
            _ => Err(DriverError),
        }
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.version, self.cuda) {
            (Some(version), Some(cuda)) => write!(f, "driver {version} (CUDA {cuda})"),
            (Some(version), None) => write!(f, "driver {version}"),
            (None, Some(cuda)) => write!(f, "a CUDA {cuda} driver"),
            (None, None) => write!(f, "driver {}", self.branch),
        }
    }
}
