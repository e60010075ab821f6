//! cuFFT, which computes Fourier transforms. It is part of the toolkit and not of the driver.

use std::ffi::{OsStr, c_int};
use std::ptr;

use crate::symbols::{Handle, Symbols, call};
use crate::{CallError, Context, Stream};

/// Each plan holds device memory, so only those that were used last are kept.
const MAX_PLANS: usize = 32;

/// What a transform takes and gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FourierKind {
    /// Complex values to complex ones.
    Complex = 0x29,
    /// Real values to half a spectrum.
    FromReal = 0x2a,
    /// Half a spectrum, which is overwritten, to real values.
    ToReal = 0x2c,
}

/// A batch of transforms of contiguous values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FourierPlan {
    /// What is transformed.
    pub kind: FourierKind,
    /// Whether the floats are `f64`, and not `f32`.
    pub is_double: bool,
    /// The number of transforms.
    pub batch: usize,
    /// The length of each of their one to three axes. For real values it is their number.
    pub lengths: Vec<usize>,
}

/// The loaded cuFFT library, with its plans for one context.
pub struct Cufft {
    symbols: Symbols,
    /// Each plan's handle and the bytes of its work area. The one that was used last is last.
    plans: Vec<(FourierPlan, c_int, usize)>,
}

impl Cufft {
    /// Loads the library with this name or path. The error is the loader's message.
    ///
    /// # Safety
    /// The file must be a cuFFT: its initialisers run, and its functions are called with the types of
    /// `cufft.h`.
    pub unsafe fn load(library: &OsStr) -> Result<Self, String> {
        // SAFETY: the caller guarantees that this is cuFFT.
        unsafe { Symbols::load(library, |_| ()) }.map(|symbols| Self { symbols, plans: Vec::new() })
    }

    fn error_name(&self, _: c_int) -> Option<String> {
        None
    }

    /// The handle of a plan and the size of its work area, which we supply.
    fn handle(&mut self, plan: &FourierPlan) -> Result<(c_int, usize), CallError> {
        if let Some(index) = self.plans.iter().position(|(known, ..)| known == plan) {
            let (_, handle, size) = self.plans[index];
            self.plans[index..].rotate_left(1);
            return Ok((handle, size));
        }
        let (mut handle, mut size) = (0, 0);
        let mut lengths = Vec::from_iter(plan.lengths.iter().map(|&len| len as i64));
        let kind = plan.kind as c_int + if plan.is_double { 0x40 } else { 0 };
        // SAFETY: the types are those of cufft.h, the pointers are null or to live values, and a
        // destroyed plan is forgotten.
        unsafe {
            if self.plans.len() == MAX_PLANS {
                let (_, oldest, _) = self.plans.remove(0);
                call!(self, cufftDestroy(oldest => c_int))?;
            }
            call!(self, cufftCreate(&mut handle => *mut c_int))?;
            call!(self, cufftSetAutoAllocation(handle => c_int, 0 => c_int))?;
            call!(self, cufftMakePlanMany64(
                handle => c_int, lengths.len() as c_int => c_int, lengths.as_mut_ptr() => *mut i64,
                ptr::null_mut() => *mut i64, 1 => i64, 0 => i64, ptr::null_mut() => *mut i64, 1 => i64, 0 => i64,
                kind => c_int, plan.batch as i64 => i64, &mut size => *mut usize,
            ))?;
        }
        self.plans.push((plan.clone(), handle, size));
        Ok((handle, size))
    }

    /// Makes a plan, unless it is known, and returns the bytes of the work area that it needs.
    pub fn prepare(&mut self, plan: &FourierPlan, _: &Context) -> Result<usize, CallError> {
        self.handle(plan).map(|(_, size)| size)
    }

    /// Enqueues a transform, given the addresses of its input, its output and its work area.
    ///
    /// # Safety
    /// - The input and the output must have the plan's sizes and types, and the work area the size that
    ///   [`Cufft::prepare`] gave.
    /// - All three must be in this device's memory, and stay allocated until the stream has done the work.
    pub unsafe fn transform(
        &mut self,
        plan: &FourierPlan,
        [from, to, work_area]: [u64; 3],
        is_inverse: bool,
        stream: &Stream,
        _: &Context,
    ) -> Result<(), CallError> {
        let ((handle, size), sign) = (self.handle(plan)?, if is_inverse { 1 } else { -1 });
        macro_rules! execute {
            ($name:ident $(, $sign:ident)?) => {
                call!(self, $name(handle => c_int, from => u64, to => u64 $(, $sign => c_int)?))
            };
        }
        // SAFETY: the types are those of cufft.h, and the caller guarantees the addresses.
        unsafe {
            call!(self, cufftSetStream(handle => c_int, stream.handle => Handle))?;
            if size > 0 {
                call!(self, cufftSetWorkArea(handle => c_int, work_area => u64))?;
            }
            match (plan.kind, plan.is_double) {
                (FourierKind::Complex, false) => execute!(cufftExecC2C, sign),
                (FourierKind::Complex, true) => execute!(cufftExecZ2Z, sign),
                (FourierKind::FromReal, false) => execute!(cufftExecR2C),
                (FourierKind::FromReal, true) => execute!(cufftExecD2Z),
                (FourierKind::ToReal, false) => execute!(cufftExecC2R),
                (FourierKind::ToReal, true) => execute!(cufftExecZ2D),
            }
        }
    }
}
