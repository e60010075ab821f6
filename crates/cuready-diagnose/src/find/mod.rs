//! The entry points for `find`: whether a release or a set of packages runs, and what a search
//! through them has shown.

mod cuda;
mod explain;
mod goal;
mod releases;
mod set;

pub use self::cuda::CudaRange;
pub use self::explain::{
    Conflict, OldestTried, catalogue_only, needs_toolkit, not_built, not_resolved,
    nothing_to_judge, over_budget, unreachable_index,
};
pub use self::goal::{FailureKind, Goal, JudgedRelease};
pub use self::releases::{ChosenRelease, Release, ReleaseSearch, ReleaseState, SearchAnswer};
pub use self::set::{Fault, JudgedSet, Member, Need, mismatches_in_file};
