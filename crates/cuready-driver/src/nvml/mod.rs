//! NVML, which sees GPUs that CUDA hides or cannot use, and needs no context.

mod health;

use std::ffi::{c_int, c_uint, c_void};
use std::path::Path;
use std::{env, ptr};

use cuready_catalogue::libraries::NVML_HERE;
use cuready_model::host::Health;

use crate::symbols::{Symbols, c_text, call};
use crate::{CallError, Failure};

type Handle = *mut c_void;

/// Where older drivers for Windows put it, below `Program Files`. Newer ones use `System32`.
const OLD_FOLDER: &str = r"NVIDIA Corporation\NVSMI";

/// The management library.
pub struct Nvml {
    symbols: Symbols,
}

/// The result of a call, or of its older version if the library lacks the newer one.
fn or_older(
    newer: Result<(), CallError>,
    older: impl FnOnce() -> Result<(), CallError>,
) -> Result<(), CallError> {
    newer.or_else(|error| if error.failure == Failure::NoSymbol { older() } else { Err(error) })
}

impl Nvml {
    /// Loads the library, or gives the loader's message. See [`crate::Libcuda::load`].
    pub fn load(before_call: fn(&'static str)) -> Result<Self, String> {
        // SAFETY: the library with this name is NVML, as every program that uses it assumes.
        let load = |name: &Path| unsafe { Symbols::load(name, before_call) };
        let in_old_folder = |error: String| match env::var_os("ProgramFiles") {
            Some(programs) if cfg!(windows) => {
                load(&Path::new(&programs).join(OLD_FOLDER).join(NVML_HERE)).or(Err(error))
            }
            _ => Err(error),
        };
        load(NVML_HERE.as_ref()).or_else(in_old_folder).map(|symbols| Self { symbols })
    }

    fn error_name(&self, code: c_int) -> Option<String> {
        let name = match code {
            4 => "NO_PERMISSION",
            8 => "INSUFFICIENT_POWER",
            9 => "DRIVER_NOT_LOADED",
            11 => "IRQ_ISSUE",
            12 => "LIBRARY_NOT_FOUND",
            15 => "GPU_IS_LOST",
            16 => "RESET_REQUIRED",
            17 => "OPERATING_SYSTEM",
            18 => "LIB_RM_VERSION_MISMATCH",
            999 => "UNKNOWN",
            _ => return None,
        };
        Some(format!("NVML_ERROR_{name}"))
    }

    /// Starts the library, and counts the GPUs.
    pub fn init(&self) -> Result<u32, CallError> {
        let mut count = 0;
        // SAFETY: the types are those of nvml.h, and the pointer is to a live integer.
        unsafe {
            or_older(call!(self, nvmlInit_v2()), || call!(self, nvmlInit()))?;
            or_older(
                call!(self, nvmlDeviceGetCount_v2(&mut count => *mut c_uint)),
                || call!(self, nvmlDeviceGetCount(&mut count => *mut c_uint)),
            )?;
        }
        Ok(count)
    }

    /// The version of the kernel's driver.
    pub fn driver_version(&self) -> Result<String, CallError> {
        let mut text = [0; 96];
        // SAFETY: the types are those of nvml.h, and the length is within the buffer's.
        unsafe {
            call!(self, nvmlSystemGetDriverVersion(text.as_mut_ptr() => *mut u8, 95 => c_uint))
        }?;
        Ok(c_text(&text))
    }

    /// Queries the GPU with this index. `on_identified` is given its name and address before the
    /// slower queries, which can hang.
    pub fn health(&self, index: u32, on_identified: impl FnOnce(&Health)) -> Health {
        let mut handle = ptr::null_mut();
        // SAFETY: the types are those of nvml.h, and the pointer is to a live handle.
        let found = unsafe {
            or_older(
                call!(self, nvmlDeviceGetHandleByIndex_v2(index => c_uint, &mut handle => *mut Handle)),
                || call!(self, nvmlDeviceGetHandleByIndex(index => c_uint, &mut handle => *mut Handle)),
            )
        };
        match found {
            Ok(()) => health::read(self, handle, on_identified),
            Err(error) => Health { error: Some(error), ..Health::default() },
        }
    }
}
