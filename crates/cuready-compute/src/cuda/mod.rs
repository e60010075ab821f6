//! The driver, the GPUs and their memory.
//!
//! The driver is started once for the process. Each GPU has worker threads of its own, which keep
//! its context current. A caller's thread has the context current only during a call.

mod array_device;
mod array_stream;
mod blas;
mod diagnosis;
mod driver;
mod fft;
mod gpu;
mod heap;
mod judge;
mod libraries;
mod load;
mod pool;
mod registry;
mod share;
mod slot;
mod solver;
mod transfer;
mod user_kernels;

pub use self::array_device::{ArrayDevice, RecordedGraph};
pub use self::gpu::{Gpu, GpuModule, check_not_forked};
pub use self::heap::Block;
pub use self::pool::Allocation;
pub use self::registry::{GpuRegistry, is_running};
pub use self::share::GpuShare;
pub use self::user_kernels::refused_launch;
