//! The compilers that a build on a host would use.

use cuready_arch::CudaVersion;
use serde::{Deserialize, Serialize};

/// The compilers that a build would use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Toolkit {
    /// The nvcc on `PATH`.
    pub nvcc: Option<Nvcc>,
    /// Whether the folder that `CUDA_HOME`, or else `CUDA_PATH`, names is there.
    pub home_exists: bool,
    /// The nvcc in that folder.
    pub home_nvcc: Option<Nvcc>,
    /// The compiler that nvcc hands host code to.
    pub host_compiler: Option<HostCompiler>,
    /// On Windows, the `cl.exe` of an installed Visual Studio, if nvcc would find none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsearched_cl: Option<String>,
}

/// An nvcc that printed its version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nvcc {
    /// Its path.
    pub path: String,
    /// Its release.
    pub version: CudaVersion,
}

/// GCC or Clang, or on Windows Microsoft's compiler.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostCompiler {
    /// Its path.
    pub path: String,
    /// Whether it is Clang.
    pub is_clang: bool,
    /// The first number of its version. For Microsoft's it is `_MSC_VER`, such as 1944.
    pub major: u32,
    /// The highest major version that the toolkit's `host_config.h` accepts.
    pub newest_allowed: Option<u32>,
}
