//! Sorts, scans and the other primitives on the host's cores. Each gives the same result with any
//! number of cores.

pub mod accumulate;
pub mod compact;
mod order;
pub mod product;
pub mod scan;
pub mod search;
pub mod sort;

/// The number of values in a task, which is enough to be worth a thread.
const TASK: usize = 1 << 17;
