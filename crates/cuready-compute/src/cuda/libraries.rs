//! Finds the toolkit's optional libraries, in a version that fits the GPU and its driver.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use cuready_arch::CudaVersion;
use cuready_catalogue::libraries::release_of;
use cuready_driver::CallError;

use super::diagnosis;
use super::gpu::Gpu;
use super::slot::Slot;
use crate::client::Client;
use crate::sync::locked;
use crate::toolkit;

/// A library that arrays can do without.
pub struct Optional {
    pub name: &'static str,
    /// What it is used for, as in "multiplying matrices".
    pub purpose: &'static str,
    /// The variable that names the only file to try, or is `0` for none.
    pub variable: &'static str,
    /// The numbers of its sonames, newest first.
    pub sonames: &'static [&'static str],
}

/// Why a file is not used.
pub enum Rejection {
    /// The loader's message.
    DoesNotLoad(String),
    /// The words that follow the file's name.
    DoesNotFit(String),
}

impl From<CallError> for Rejection {
    fn from(error: CallError) -> Self {
        Self::DoesNotFit(format!("does not start: {error}"))
    }
}

/// Checks that a library of this CUDA release can run on the GPU.
pub fn check_release(release: CudaVersion, gpu: &Gpu) -> Result<(), Rejection> {
    let (capability, newest) = (gpu.info.identity.capability, gpu.driver.cuda_version);
    Err(Rejection::DoesNotFit(match release {
        _ if release.major > newest.major => {
            format!("is from CUDA {release}, and the driver runs {newest}")
        }
        _ if !capability.is_built_by(release) => {
            format!("is from CUDA {release}, which lacks {capability}")
        }
        _ => return Ok(()),
    }))
}

/// Like [`check_release`], for a library that does not report its release. Its soname gives at most
/// the major one, so it passes if an early or a late minor one would.
pub fn check_soname(path: &OsStr, gpu: &Gpu) -> Result<(), Rejection> {
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
    release_of(&name).map_or(Ok(()), |release| {
        check_release(CudaVersion::new(release.major, 9), gpu)
            .or_else(|_| check_release(release, gpu))
    })
}

impl Optional {
    /// Whether the environment lets the library be used.
    pub fn is_allowed(&self) -> bool {
        env::var_os(self.variable).is_none_or(|value| value != "0")
    }

    /// Opens the first file that fits. A copy from a Python wheel is tried first, because a framework
    /// that is imported later expects that one.
    fn find<T>(
        &self,
        gpu: &Gpu,
        client: &Client,
        open: impl Fn(&OsStr) -> Result<T, Rejection>,
    ) -> Option<T> {
        let stem = format!("lib{}", self.name.to_lowercase());
        let paths = toolkit::files(&stem, client.options.library_folders.iter().cloned())
            .chain(toolkit::sonames(&stem, self.sonames))
            .chain(toolkit::files(&stem, toolkit::folders()));
        let named = env::var_os(self.variable).filter(|value| !value.is_empty()).map(PathBuf::from);
        let mut rejected = Vec::new();
        for path in named.clone().map_or_else(|| paths.collect(), |path| vec![path]) {
            let problem = match open(path.as_os_str()) {
                Ok(library) => return Some(library),
                // A bare soname is only a guess that the loader may know the library.
                Err(Rejection::DoesNotLoad(_)) if named.is_none() && !path.exists() => continue,
                Err(Rejection::DoesNotLoad(message)) => format!("does not load: {message}"),
                Err(Rejection::DoesNotFit(problem)) => problem,
            };
            rejected.push(format!("{} {problem}", path.display()));
        }
        if !rejected.is_empty() {
            client.report(diagnosis::without_library(
                &gpu.info,
                (self.name, self.purpose, self.variable),
                rejected,
            ));
        }
        None
    }
}

impl<T> Slot<T> {
    /// Whether the library works. The first call looks for it, and opens each candidate with `open`.
    pub fn is_open(
        &self,
        library: &Optional,
        (gpu, client): (&Gpu, &Client),
        open: impl Fn(&OsStr) -> Result<T, Rejection>,
    ) -> bool {
        locked(self.0.get_or_init(|| Mutex::new(library.find(gpu, client, open)))).is_some()
    }

    /// Calls the library, if it is open. After a failure it is not used on this GPU again.
    pub fn call<R>(
        &self,
        library: &Optional,
        (gpu, client): (&Gpu, &Client),
        work: impl FnOnce(&mut T) -> Result<R, CallError>,
    ) -> Option<R> {
        let mut handle = locked(self.0.get()?);
        let done = work(handle.as_mut()?).inspect_err(|error| {
            let names = (library.name, library.purpose, library.variable);
            client.report(diagnosis::without_library(&gpu.info, names, vec![error.to_string()]));
            *handle = None;
        });
        done.ok()
    }
}
