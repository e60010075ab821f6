//! What cuready knows, as tables with their sources. Each fact is held here once, and the scanner,
//! the host rules and the log rules all read it from here. Nothing here does I/O.

pub mod causes;
pub mod compat;
pub mod dlls;
pub mod formats;
pub mod frameworks;
pub mod libraries;
pub mod releases;
pub mod stack;
pub mod xids;
