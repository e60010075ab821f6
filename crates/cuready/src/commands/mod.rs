//! The commands. Each gathers facts, has `cuready-diagnose` judge them, and formats the result.

mod check;
mod devices;
mod diff;
mod explain;
mod find;
mod fix;
mod for_python;
mod repair;
mod run;
mod scan;
mod snapshot;
mod which;

pub use self::check::check;
pub use self::devices::devices;
pub use self::diff::diff;
pub use self::explain::explain;
pub use self::find::find;
pub use self::fix::fix;
pub use self::for_python::{framework_modules, judge_failure};
pub use self::repair::repair;
pub use self::run::run;
pub use self::scan::scan;
pub use self::snapshot::snapshot;
pub use self::which::which;
