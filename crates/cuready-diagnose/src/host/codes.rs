//! The error codes that the rules tell apart, under NVIDIA's names.

/// The `CUresult`s of the CUDA driver.
#[expect(missing_docs)]
pub mod code {
    pub const OUT_OF_MEMORY: i32 = 2;
    pub const NOT_INITIALIZED: i32 = 3;
    pub const STUB_LIBRARY: i32 = 34;
    pub const DEVICE_UNAVAILABLE: i32 = 46;
    pub const NO_DEVICE: i32 = 100;
    pub const INVALID_DEVICE: i32 = 101;
    pub const ECC_UNCORRECTABLE: i32 = 214;
    /// An NVLink had an error that could not be corrected.
    pub const NVLINK_UNCORRECTABLE: i32 = 220;
    pub const CONTEXT_ALREADY_IN_USE: i32 = 216;
    pub const JIT_COMPILER_NOT_FOUND: i32 = 221;
    pub const JIT_DISABLED: i32 = 223;
    pub const OPERATING_SYSTEM: i32 = 304;
    pub const LAUNCH_TIMEOUT: i32 = 702;
    pub const SYSTEM_NOT_READY: i32 = 802;
    pub const DRIVER_MISMATCH: i32 = 803;
    pub const COMPAT_NOT_SUPPORTED: i32 = 804;
    pub const MPS: std::ops::RangeInclusive<i32> = 805..=810;
    pub const MPS_SERVER_NOT_READY: i32 = 807;
    pub const MPS_MAX_CLIENTS_REACHED: i32 = 808;
    pub const MPS_MAX_CONNECTIONS_REACHED: i32 = 809;
    pub const MPS_CLIENT_TERMINATED: i32 = 810;
    pub const UNKNOWN: i32 = 999;
}

/// The `nvmlReturn_t`s of NVML.
pub mod nvml_code {
    pub const NO_PERMISSION: i32 = 4;
    pub const INSUFFICIENT_POWER: i32 = 8;
    pub const DRIVER_NOT_LOADED: i32 = 9;
    pub const IRQ_ISSUE: i32 = 11;
    pub const GPU_IS_LOST: i32 = 15;
    pub const RESET_REQUIRED: i32 = 16;
    pub const BLOCKED: i32 = 17;
    pub const VERSION_MISMATCH: i32 = 18;
}
