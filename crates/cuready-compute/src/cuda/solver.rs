//! Passes decompositions of matrices to cuSOLVER.

#![allow(unsafe_code)]

use cuready_driver::{CallError, Cusolver, Routine};

use super::array_device::ArrayDevice;
use super::libraries::{Optional, Rejection, check_soname};
use crate::Result;

const CUSOLVER: Optional = Optional {
    name: "cuSOLVER",
    purpose: "decomposing matrices",
    variable: "CUREADY_CUSOLVER",
    sonames: &["12", "11", "10"],
};

impl ArrayDevice<'_> {
    /// Whether a cuSOLVER that fits is installed, and may be used.
    pub fn has_cusolver(self) -> Result<bool> {
        self.gpu.with_context(self.client, |context| {
            let open = |path: &_| {
                check_soname(path, self.gpu)?;
                // SAFETY: the file is named as cuSOLVER is, or the user has said that it is one.
                let library = unsafe { Cusolver::load(path) }.map_err(Rejection::DoesNotLoad)?;
                Ok(library.open(&self.array_stream.stream, context)?)
            };
            Ok(CUSOLVER.is_allowed()
                && self.array_stream.cusolver.is_open(&CUSOLVER, (self.gpu, self.client), open))
        })
    }

    fn with_cusolver<T: Send>(
        self,
        work: impl FnOnce(&mut Cusolver) -> Result<T, CallError> + Send,
    ) -> Result<Option<T>> {
        self.gpu.with_context(self.client, |_| {
            Ok(self.array_stream.cusolver.call(&CUSOLVER, (self.gpu, self.client), work))
        })
    }

    /// How many values of workspace a routine needs, or `None` if cuSOLVER fails.
    ///
    /// # Safety
    /// The conditions of [`Cusolver::run`] apply.
    pub unsafe fn solver_workspace(self, letter: char, routine: Routine) -> Result<Option<usize>> {
        // SAFETY: the caller guarantees the routine.
        self.with_cusolver(|solver| unsafe { solver.workspace_len(letter, routine) })
    }

    /// Enqueues a routine, and returns whether that worked.
    ///
    /// # Safety
    /// The conditions of [`Cusolver::run`] apply. A block of the heap counts as allocated until the
    /// work is done.
    pub unsafe fn solve(
        self,
        letter: char,
        routine: Routine,
        workspace: (u64, usize),
    ) -> Result<bool> {
        // SAFETY: the caller guarantees the routine.
        Ok(self
            .with_cusolver(|solver| unsafe { solver.run(letter, routine, workspace) })?
            .is_some())
    }
}
