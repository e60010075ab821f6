//! NVIDIA's three formats for GPU code, read and rewritten as bytes. Nothing here does I/O, and every
//! offset and length in the input is untrusted.

pub mod cubin;
pub mod fatbin;
pub mod ptx;
pub mod rewrite;
mod signature;

pub use signature::{Parameter, ParameterKind, Signature};

/// Bytes that break their format. The caller knows the file and the offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

/// What a look inside an image adds to its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contents {
    /// False for the stubs that nvcc leaves where a source file has no device code.
    pub has_kernels: bool,
    /// The oldest toolkit that can have written it.
    pub toolkit: Option<cuready_arch::CudaVersion>,
}
