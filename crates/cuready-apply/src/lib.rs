//! Changes a Python environment so that the change can be undone.
//!
//! ```no_run
//! # use cuready_apply::{Environment, Interruption};
//! # fn fix(steps: &[cuready_finding::Action]) -> Result<(), Box<dyn std::error::Error>> {
//! let environment = Environment::of(".venv/bin/python".as_ref())?;
//! if let Some(Interruption::LeftBehind(earlier)) = environment.interrupted()? {
//!     earlier.restore()?;
//! }
//! let mut transaction = environment.begin()?;
//! match steps.iter().try_for_each(|step| transaction.run(step)) {
//!     Ok(()) => transaction.keep()?,
//!     Err(_) => assert!(transaction.restore()?.is_exact()),
//! }
//! # Ok(())
//! # }
//! ```
//!
//! [`Environment::begin`] saves the environment's files in a hidden folder inside it. Restoring
//! puts those files back, and so needs no network, no installer and no working Python. The process
//! can be killed at any point, and [`Environment::interrupted`] then finds what was saved.

mod backup;
mod environment;
mod error;
mod layout;
mod locked_project;
mod process;
mod records;
mod signals;
mod store;
mod tool;
mod transaction;

pub use backup::Restored;
pub use environment::Environment;
pub use error::{Error, Refusal, Result};
pub use locked_project::{LockedProject, ProjectTool};
pub use tool::Tool;
pub use transaction::{Interrupted, Interruption, Transaction};
