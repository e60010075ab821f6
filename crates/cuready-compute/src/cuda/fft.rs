//! Passes Fourier transforms to cuFFT.

#![allow(unsafe_code)]

use cuready_driver::{Cufft, FourierPlan};

use super::array_device::ArrayDevice;
use super::libraries::{Optional, Rejection, check_soname};
use crate::Result;

const CUFFT: Optional = Optional {
    name: "cuFFT",
    purpose: "computing Fourier transforms",
    variable: "CUREADY_CUFFT",
    sonames: &["12", "11", "10"],
};

impl ArrayDevice<'_> {
    /// Has cuFFT plan a transform, and returns the bytes of scratch memory that it needs. It is `None`
    /// if no cuFFT fits.
    pub fn prepare_transform(self, plan: &FourierPlan) -> Result<Option<usize>> {
        let (slot, user) = (&self.array_stream.cufft, (self.gpu, self.client));
        let open = |path: &_| {
            check_soname(path, self.gpu)?;
            // SAFETY: the file is named as cuFFT is, or the user has said that it is one.
            unsafe { Cufft::load(path) }.map_err(Rejection::DoesNotLoad)
        };
        self.gpu.with_context(self.client, |context| {
            let is_open = CUFFT.is_allowed() && slot.is_open(&CUFFT, user, open);
            Ok(is_open
                .then(|| slot.call(&CUFFT, user, |cufft| cufft.prepare(plan, context)))
                .flatten())
        })
    }

    /// Enqueues a transform, and returns whether that worked.
    ///
    /// # Safety
    /// The conditions of [`Cufft::transform`] apply. A block of the heap counts as allocated until the
    /// work is done.
    pub unsafe fn transform(
        self,
        plan: &FourierPlan,
        addresses: [u64; 3],
        is_inverse: bool,
    ) -> Result<bool> {
        self.gpu.with_context(self.client, |context| {
            let started = self.array_stream.cufft.call(&CUFFT, (self.gpu, self.client), |cufft| {
                // SAFETY: the caller guarantees the addresses.
                unsafe {
                    cufft.transform(plan, addresses, is_inverse, &self.array_stream.stream, context)
                }
            });
            Ok(started.is_some())
        })
    }
}
