//! The CUDA driver API, NVML, NVRTC, cuBLAS, cuFFT and cuSOLVER, loaded at run time. Nothing links against CUDA.
//!
//! An old or damaged driver is normal input here: status codes are plain integers, and a symbol is
//! looked up only when it is called, so an old driver fails that one call and nothing else. A
//! broken driver can also hang or crash its caller, so diagnosis uses this crate from a child
//! process.

#![allow(unsafe_code)]
#![warn(clippy::wildcard_enum_match_arm)]

mod context;
mod cublas;
mod cufft;
mod cusolver;
pub mod deep;
mod device;
mod error;
#[cfg(unix)]
mod fork;
mod library;

mod memory;
mod module;
mod nvml;
mod nvrtc;
mod queue;
mod self_test;
mod staging_buffer;
mod stream;
mod streaming_copy;
mod symbols;

pub use context::{Context, SharedContext};
pub use cublas::{Cublas, CublasHandle, Gemm, Matrix, Precision};
pub use cufft::{Cufft, FourierKind, FourierPlan};
pub use cuready_model::host::{CallError, Failure};
pub use cusolver::{Cusolver, Routine};
pub use device::{Attribute, Device};
#[cfg(unix)]
pub use fork::{ForkGuard, fork_generation, watch_forks};
pub use library::Libcuda;
pub use memory::Buffer;
pub use module::{Function, Launch, LoadError, LoadedModule};
pub use nvml::Nvml;
pub use nvrtc::Nvrtc;
pub use queue::Queue;
pub use self_test::self_test;
pub use staging_buffer::StagingBuffer;
pub use stream::{Event, Graph, Stream};
