//! A library of NVIDIA's, whose functions are looked up as they are called.

use std::error::Error;
use std::ffi::{OsStr, c_void};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{CallError, Failure};

/// Calls a function by name, with the type of each argument spelled out. `$library` needs a
/// `symbols` field and an `error_name` method. The caller's `unsafe` block guarantees that the
/// types are those of the C header.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),* $(,)?)) => {
        $library
            .symbols
            .function::<unsafe extern "C" fn($($type),*) -> std::ffi::c_int>(stringify!($name), {
                static FOUND: $crate::symbols::CachedSymbol = $crate::symbols::CachedSymbol::new();
                &FOUND
            })
            .and_then(|function| match function($($argument),*) {
                0 => Ok(()),
                code => Err($crate::CallError {
                    call: stringify!($name).to_owned(),
                    failure: $crate::Failure::Status(code, $library.error_name(code)),
                }),
            })
    };
}
pub(crate) use call;

/// One of the driver's opaque pointers, which any thread may pass back to it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(*mut c_void);

// SAFETY: nothing here reads through the pointer, and the driver is thread-safe.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn at(address: usize) -> Self {
        Self(std::ptr::with_exposed_provenance_mut(address))
    }

    pub fn address(self) -> usize {
        self.0.expose_provenance()
    }
}

/// The symbol that one call site found first, with the id of the library that it is from. A lookup
/// costs a tenth of a kernel launch, so each call site caches it.
pub type CachedSymbol = OnceLock<(usize, Option<Handle>)>;

pub struct Symbols {
    /// Never unloaded: the driver leaves threads running in it.
    library: ManuallyDrop<libloading::Library>,
    id: usize,
    before_call: fn(&'static str),
}

/// The text before the first NUL.
pub fn c_text(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

impl Symbols {
    /// Loads a library. The error is the loader's message.
    ///
    /// # Safety
    /// The library's initialisers run, so it must be one that the process can trust.
    pub unsafe fn load(
        soname: impl AsRef<OsStr>,
        before_call: fn(&'static str),
    ) -> Result<Self, String> {
        static LOADED: AtomicUsize = AtomicUsize::new(0);
        let id = LOADED.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller guarantees the library.
        match unsafe { libloading::Library::new(soname.as_ref()) } {
            Ok(library) => Ok(Self { library: ManuallyDrop::new(library), id, before_call }),
            Err(error) => {
                Err(error.source().map_or_else(|| error.to_string(), ToString::to_string))
            }
        }
    }

    /// Looks a symbol up.
    ///
    /// # Safety
    /// `F` must be the type of the symbol.
    pub unsafe fn find<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the caller guarantees the type, and the library is never unloaded.
        unsafe { self.library.get::<F>(name).ok().map(|symbol| *symbol) }
    }

    /// Looks a function up, unless the call site has cached it.
    ///
    /// # Safety
    /// - `F` must be the type of the function.
    /// - `found` must only ever be used with this `name`.
    pub unsafe fn function<F: Copy>(
        &self,
        name: &'static str,
        found: &CachedSymbol,
    ) -> Result<F, CallError> {
        (self.before_call)(name);
        // SAFETY: any symbol has an address, and the caller guarantees what is there.
        let function = unsafe {
            let (id, address) = *found.get_or_init(|| (self.id, self.find(name)));
            if id == self.id {
                address.map(|address| std::mem::transmute_copy(&address))
            } else {
                self.find(name)
            }
        };
        function.ok_or_else(|| CallError { call: name.to_owned(), failure: Failure::NoSymbol })
    }

    /// The file that defines a symbol, with its links unresolved.
    #[cfg(windows)]
    pub fn file_of(&self, symbol: &str) -> Option<PathBuf> {
        // SAFETY: the address is only looked up.
        cuready_os::windows::file_at(unsafe { self.find::<*const c_void>(symbol) }?.addr())
    }

    /// The file that defines a symbol, with its links unresolved.
    #[cfg(unix)]
    pub fn file_of(&self, symbol: &str) -> Option<PathBuf> {
        use std::ffi::CStr;
        use std::mem::MaybeUninit;
        use std::os::unix::ffi::OsStrExt;
        let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: the address is only looked up, and dladdr sets the name to a C string or leaves
        // it null.
        unsafe {
            libc::dladdr(self.find::<*const c_void>(symbol)?, info.as_mut_ptr());
            let name = info.assume_init().dli_fname;
            (!name.is_null()).then(|| OsStr::from_bytes(CStr::from_ptr(name).to_bytes()).into())
        }
    }
}
