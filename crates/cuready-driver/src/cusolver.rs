//! cuSOLVER, which decomposes matrices. It is part of the toolkit and not of the driver.

use std::ffi::{OsStr, c_int};

use crate::symbols::{Handle, Symbols, call};
use crate::{CallError, Context, Failure, Stream};

/// `CUBLAS_FILL_MODE_LOWER` and `CUBLAS_OP_N`.
const LOWER: usize = 0;
const NOT_TRANSPOSED: usize = 0;

/// One of cuSOLVER's dense routines, under its name for real types. The fields have the names that
/// LAPACK gives them. Matrices are contiguous and in column-major order. With a `batch`, one call
/// takes that many.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub enum Routine {
    Potrf {
        n: usize,
        a: u64,
        info: u64,
    },
    Getrf {
        n: usize,
        a: u64,
        pivots: u64,
        info: u64,
    },
    Getrs {
        n: usize,
        sides: usize,
        a: u64,
        pivots: u64,
        b: u64,
        info: u64,
    },
    Geqrf {
        m: usize,
        n: usize,
        a: u64,
        tau: u64,
        info: u64,
    },
    Orgqr {
        m: usize,
        n: usize,
        k: usize,
        a: u64,
        tau: u64,
        info: u64,
    },
    Syev {
        has_vectors: bool,
        batch: Option<usize>,
        n: usize,
        a: u64,
        values: u64,
        info: u64,
    },
    Gesvdj {
        has_vectors: bool,
        is_full: bool,
        batch: Option<usize>,
        m: usize,
        n: usize,
        a: u64,
        values: u64,
        u: u64,
        v: u64,
        info: u64,
    },
}

/// A routine's arguments, after the handle. The query for its workspace takes `first`, a pointer to
/// the answer, and `last`. The routine takes `first`, `middle` and `last`.
struct Arguments {
    name: &'static str,
    first: Vec<usize>,
    middle: Vec<usize>,
    last: Vec<usize>,
}

/// The loaded cuSOLVER library, with a handle for one stream that lasts until the process ends.
pub struct Cusolver {
    symbols: Symbols,
    handle: Handle,
    /// The default settings of the Jacobi methods, for eigenvalues and for singular values.
    settings: [Handle; 2],
}

impl Cusolver {
    /// Loads the library with this name or path. The error is the loader's message.
    ///
    /// # Safety
    /// The file must be a cuSOLVER: its initialisers run, and its functions are called with the types
    /// of `cusolverDn.h`.
    pub unsafe fn load(library: &OsStr) -> Result<Self, String> {
        // SAFETY: the caller guarantees that this is cuSOLVER.
        let symbols = unsafe { Symbols::load(library, |_| ()) }?;
        Ok(Self { symbols, handle: Handle::NULL, settings: [Handle::NULL; 2] })
    }

    fn error_name(&self, _: c_int) -> Option<String> {
        None
    }

    /// Initialises cuSOLVER in the current context, to work on this stream.
    pub fn open(self, stream: &Stream<'static>, _: &Context) -> Result<Self, CallError> {
        let [mut handle, mut for_eigenvalues, mut for_singular_values] = [Handle::NULL; 3];
        // SAFETY: the types are those of cusolverDn.h, and the pointers are to live handles.
        unsafe {
            call!(self, cusolverDnCreate(&mut handle => *mut Handle))?;
            call!(self, cusolverDnSetStream(handle => Handle, stream.handle => Handle))?;
            call!(self, cusolverDnCreateSyevjInfo(&mut for_eigenvalues => *mut Handle))?;
            call!(self, cusolverDnCreateGesvdjInfo(&mut for_singular_values => *mut Handle))?;
        }
        Ok(Self { handle, settings: [for_eigenvalues, for_singular_values], ..self })
    }

    fn arguments(&self, letter: char, routine: Routine, (work, len): (u64, usize)) -> Arguments {
        macro_rules! words {
            ($($word:expr),*) => { vec![$($word as usize),*] };
        }
        let pick = |real, complex| if matches!(letter, 'S' | 'D') { real } else { complex };
        let [for_eigenvalues, for_singular_values] = self.settings.map(Handle::address);
        let (name, first, middle, last) = match routine {
            Routine::Potrf { n, a, info } => {
                ("potrf", words![LOWER, n, a, n], words![work, len, info], words![])
            }
            Routine::Getrf { n, a, pivots, info } => {
                ("getrf", words![n, n, a, n], words![work, pivots, info], words![])
            }
            Routine::Getrs { n, sides, a, pivots, b, info } => (
                "getrs",
                words![NOT_TRANSPOSED, n, sides, a, n],
                words![pivots, b, n, info],
                words![],
            ),
            Routine::Geqrf { m, n, a, tau, info } => {
                ("geqrf", words![m, n, a, m], words![tau, work, len, info], words![])
            }
            Routine::Orgqr { m, n, k, a, tau, info } => (
                pick("orgqr", "ungqr"),
                words![m, n, k, a, m, tau],
                words![work, len, info],
                words![],
            ),
            Routine::Syev { has_vectors, batch, n, a, values, info } => {
                let (name, last) = match batch {
                    Some(count) => {
                        (pick("syevjBatched", "heevjBatched"), words![for_eigenvalues, count])
                    }
                    None => (pick("syevd", "heevd"), words![]),
                };
                (name, words![has_vectors, LOWER, n, a, n, values], words![work, len, info], last)
            }
            Routine::Gesvdj { has_vectors, is_full, batch, m, n, a, values, u, v, info } => {
                let (name, options, last) = match batch {
                    Some(count) => {
                        ("gesvdjBatched", words![has_vectors], words![for_singular_values, count])
                    }
                    None => ("gesvdj", words![has_vectors, !is_full], words![for_singular_values]),
                };
                (
                    name,
                    [options, words![m, n, a, m, values, u, m, v, n]].concat(),
                    words![work, len, info],
                    last,
                )
            }
        };
        Arguments { name, first, middle, last }
    }

    /// Calls a function with the handle and these words. All its arguments are integers or pointers,
    /// and on a 64-bit system each of those takes one register or one word of the stack. So a call
    /// with surplus words is harmless.
    ///
    /// # Safety
    /// The words must be the function's arguments.
    unsafe fn invoke(&self, name: String, arguments: &[&[usize]]) -> Result<(), CallError> {
        let mut words = [0; 17];
        let given = [self.handle.address()].into_iter().chain(arguments.concat());
        words.iter_mut().zip(given).for_each(|(word, argument)| *word = argument);
        macro_rules! spread {
            ($($index:literal)*) => {
                self.symbols
                    .find::<unsafe extern "C" fn($(spread!(@word $index)),*) -> c_int>(&name)
                    .map(|function| function($(words[$index]),*))
            };
            (@word $index:literal) => { usize };
        }
        // SAFETY: the caller guarantees the arguments.
        match unsafe { spread!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16) } {
            Some(0) => Ok(()),
            Some(code) => Err(CallError { call: name, failure: Failure::Status(code, None) }),
            None => Err(CallError { call: name, failure: Failure::NoSymbol }),
        }
    }

    /// How many values of workspace a routine needs.
    ///
    /// # Safety
    /// The conditions of [`Cusolver::run`] apply.
    pub unsafe fn workspace_len(
        &mut self,
        letter: char,
        routine: Routine,
    ) -> Result<usize, CallError> {
        if let Routine::Getrs { .. } = routine {
            return Ok(0);
        }
        let (Arguments { name, first, last, .. }, mut len) =
            (self.arguments(letter, routine, (0, 0)), c_int::default());
        let answer = (&raw mut len).expose_provenance();
        // SAFETY: these are the query's arguments, and the pointer is to a live integer.
        unsafe {
            self.invoke(format!("cusolverDn{letter}{name}_bufferSize"), &[&first, &[answer], &last])
        }?;
        Ok(len.unsigned_abs() as usize)
    }

    /// Enqueues a routine, given the address and the length of its workspace. `letter` is LAPACK's for
    /// the type: `S`, `D`, `C` or `Z`.
    ///
    /// # Safety
    /// - The context in which the library was opened must be current.
    /// - Every size must fit in a C `int`.
    /// - Each address must be that of this device's memory, with the size and type that the routine
    ///   needs, and must stay allocated until the stream has done the work.
    pub unsafe fn run(
        &mut self,
        letter: char,
        routine: Routine,
        workspace: (u64, usize),
    ) -> Result<(), CallError> {
        let Arguments { name, first, middle, last } = self.arguments(letter, routine, workspace);
        // SAFETY: the caller guarantees the arguments.
        unsafe { self.invoke(format!("cusolverDn{letter}{name}"), &[&first, &middle, &last]) }
    }
}
