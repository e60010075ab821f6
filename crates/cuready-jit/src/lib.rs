//! Compiles kernels that are written in Python, as `numba.cuda` spells them. Nothing here does I/O or
//! starts a thread.
//!
//! A [`Program`] is a kernel's parsed source. [`Program::lower`] types it for one list of
//! [`ArgumentType`]s. The result is written as PTX by [`Lowered::ptx`], or compiled for the host as a
//! [`HostKernel`].

mod arguments;
mod cpu;
mod host_maths;
mod ir;
pub mod log;
mod lower;
mod ptx;
mod syntax;

pub use arguments::{ArgumentType, SMALL};
pub use cpu::{HostKernel, HostLaunch, Stop};
pub use ir::{MAX_BLOCK, MAX_GRID, MAX_THREADS};
pub use lower::{CompileError, Lowered, Sum, Target};
pub use syntax::Program;
