//! Scans packages on conda's channels, without installing or running them.
//!
//! Nothing here resolves dependencies. A [`Solver`], which is the user's micromamba, mamba or conda,
//! answers a [`Request`] by a dry run with the [`CondaPackage`]s that it would install. Those that
//! matter are then streamed and scanned, by [`scan_packages`]. [`scan_spec`] does both for one package.

mod answer;
mod holders;
mod package;
mod request;
mod scan;
mod secrets;
mod solver;

use std::path::PathBuf;

pub use package::CondaPackage;
pub use request::Request;
pub use scan::{scan_packages, scan_spec};
pub use secrets::redacted;
pub use solver::Solver;

type Result<T> = std::result::Result<T, Error>;

/// Why a package could not be chosen or fetched. No message holds a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// There is no program to ask.
    #[error(
        "conda packages are chosen by micromamba, mamba or conda, and none of them was found; \
         put one on PATH, or name it in MAMBA_EXE or CONDA_EXE"
    )]
    NoSolver,
    /// The solver ran, and no set of packages meets the request. This holds its explanation.
    #[error("{0}")]
    NoSolution(String),
    /// The solver could not be started or did not finish its work.
    #[error("{} failed: {reason}", program.display())]
    Solver {
        /// The solver's program.
        program: PathBuf,
        /// What it said, or what is wrong with its answer.
        reason: String,
    },
    /// A spec does not start with a package's name.
    #[error(
        "expected a package's name, perhaps with a channel and versions: conda-forge::cupy=13.*"
    )]
    BadSpec,
    /// A spec names a package's file, which a solver would download.
    #[error("it names a package's file; give that path or address by itself, without conda:")]
    FileAsSpec,
    /// A package that was chosen could not be downloaded.
    #[error("{package} was chosen, and could not be read: {reason}")]
    Fetch {
        /// The package's exact match spec.
        package: String,
        /// What went wrong.
        reason: String,
    },
    /// The downloads have reached their budget.
    #[error("{}", cuready_index::Error::OverBudget)]
    OverBudget,
}
