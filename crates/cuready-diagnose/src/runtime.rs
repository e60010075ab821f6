//! The runtime's failures, which get the finding that the command would give.

use cuready_arch::{Capability, CudaVersion, Driver, DriverVersion, Gpu};
use cuready_finding::Severity;
use cuready_finding::plain::Finding;
use cuready_model::host::Snapshot;
use cuready_model::inventory::Inventory;
use serde::{Deserialize, Serialize};

use crate::program::{Programs, Question};

/// The hidden command that reads a [`Failure`] and prints its first error, both as JSON.
pub const COMMAND: &str = "__judge";

/// The facts about a failure.
#[derive(Serialize, Deserialize)]
pub enum Failure {
    /// The driver or a GPU did not start.
    Start(Box<Snapshot>),
    /// No image of a module fits.
    Load {
        /// The module's code.
        module: Box<Inventory>,
        /// The GPU's name and capability.
        gpu: (String, Capability),
        /// The CUDA release that the driver reports, and its own version.
        driver: (CudaVersion, Option<DriverVersion>),
    },
}

impl Failure {
    /// The root cause, if a rule finds one.
    pub fn first_error(self) -> Option<Finding> {
        let findings = match self {
            Self::Start(snapshot) => crate::host::findings(&snapshot),
            Self::Load { module, gpu: (name, capability), driver: (cuda, version) } => {
                let gpus = &[Gpu { name: Some(name), capability }];
                let driver = Driver::reporting(cuda, version);
                let question =
                    Question { gpus, driver: Some(&driver), is_real: true, ..Question::default() };
                Programs::new(&[*module]).answer(&question).findings
            }
        };
        findings.into_iter().find(|finding| finding.severity == Severity::Error).map(Finding::from)
    }
}
