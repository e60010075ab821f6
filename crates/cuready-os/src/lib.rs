//! What Linux and Windows do differently, behind one interface: files, child processes, the search
//! for programs, and the folders of a Python environment.
//!
//! It also builds for WebAssembly, where every call of the system fails.

pub mod file;
mod group;
#[cfg(any(unix, windows))]
mod pipe;
pub mod programs;
pub mod python;
#[cfg(windows)]
pub mod windows;

pub use group::{Group, output_within, signal_of, wait_until};
#[cfg(any(unix, windows))]
pub use pipe::NonBlockingPipe;
