//! Finds the newest set of packages that runs on some GPUs.
//!
//! Nothing here resolves dependencies. uv does, the judge looks at the wheels that it names, and what
//! does not run is ruled out before uv is asked again. No package is built or run.

mod answer;
mod builds;
pub mod conda;
mod install;
mod members;
mod mend;
mod one_file;
pub mod releases;
mod request;
mod resolver;
mod search;
mod stand_ins;
mod uv;

use std::io;

pub use answer::Answer;
pub use install::{Style, pins};
pub use mend::{Broken, Change, Plan, mend_with_conda};
pub use one_file::{Unjudged, members_of_file};
pub use request::Request;
pub use resolver::{Package, Resolver, Source};
pub use search::{Search, Set};
pub use uv::Uv;

type Result<T> = std::result::Result<T, Error>;

/// Why a search could not go on. No message holds a credential.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// uv is not installed.
    #[error("this needs uv to resolve the packages, and none was found")]
    NoUv,
    /// No one Python was named or found.
    #[error("a set of packages is resolved for one Python; name it with --python")]
    NoPython,
    /// uv failed, and not for lack of a solution. This holds its words.
    #[error("uv failed: {0}")]
    Uv(String),
    /// No set of packages meets the requirements. This holds the resolver's explanation.
    #[error("{0}")]
    NoSolution(String),
    /// An index or a wheel could not be read.
    #[error("{package}: {source}")]
    Index {
        /// The package.
        package: String,
        /// What went wrong.
        source: cuready_index::Error,
    },
    /// The indexes are set up in a way that cannot be followed.
    #[error(transparent)]
    Settings(cuready_index::Error),
    /// conda's solver or one of its channels failed.
    #[error(transparent)]
    Conda(cuready_conda::Error),
    /// The downloads have reached their budget.
    #[error("{}", cuready_index::Error::OverBudget)]
    OverBudget,
    /// The files that uv reads could not be written.
    #[error("cannot write to a temporary folder: {0}")]
    Scratch(#[from] io::Error),
}

impl Error {
    /// For `map_err`: an index's error about this package.
    fn about(package: &str) -> impl FnOnce(cuready_index::Error) -> Self {
        move |source| match source {
            cuready_index::Error::OverBudget => Self::OverBudget,
            source => Self::Index { package: package.to_owned(), source },
        }
    }
}
