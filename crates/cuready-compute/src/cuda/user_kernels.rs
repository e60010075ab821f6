//! Loads users' kernels, and launches them on the array stream.

#![allow(unsafe_code)]

use cuready_driver::{Attribute, CallError, Failure, Launch, Stream};
use cuready_image::Signature;

use super::array_device::ArrayDevice;
use crate::command::{UserKernel, UserLaunch};
use crate::error::bail;
use crate::sync::locked;
use crate::{Error, Module, Result};

/// The status codes for a launch whose sizes the GPU does not allow.
const BAD_LAUNCH: [i32; 2] = [1, 701];
const COOPERATIVE_GRID_TOO_LARGE: i32 = 720;
const NOT_SUPPORTED: i32 = 801;

/// The error for a launch that failed because of its sizes, if it did.
pub fn refused_launch(
    kernel: &str,
    sizes: Launch,
    max_threads: u32,
    error: &CallError,
) -> Option<Error> {
    let Launch { grid, block, shared } = sizes;
    BAD_LAUNCH.contains(&error.code()?).then(|| {
        Error::Invalid(format!(
            "{kernel} cannot be launched with a grid of {grid:?}, blocks of {block:?} and {shared} \
             bytes of shared memory: a block can have {max_threads} threads ({error})"
        ))
    })
}

impl ArrayDevice<'_> {
    /// A kernel of a module and its declaration. It is loaded on first use.
    pub fn user_kernel(
        self,
        module: &Module,
        name: &str,
        label: impl FnOnce() -> String,
    ) -> Result<(UserKernel, &'static Signature)> {
        let key = (module.digest(), name.to_owned());
        if let Some(known) = locked(&self.array_stream.user_kernels).get(&key) {
            return Ok(known.clone());
        }
        let label = label().into();
        let (kernel, note) = self.gpu.with_context(self.client, |context| {
            let loaded = &**Box::leak(Box::new(self.gpu.module(module, context, self.client)?));
            let signature = loaded.signature(name, module)?;
            let function = self.check(loaded.code.function(&signature.name))?;
            let max_threads = self.check(function.max_threads())?;
            Ok(((UserKernel { function, max_threads, label }, signature), loaded.note.clone()))
        })?;
        note.into_iter().for_each(|note| self.client.report(note));
        Ok(locked(&self.array_stream.user_kernels).entry(key).or_insert(kernel).clone())
    }

    pub fn attribute(self, attribute: Attribute) -> Result<i32> {
        let device = self.gpu.driver.cuda.device(self.gpu.info.index as u32);
        self.check(device.and_then(|device| device.attribute(attribute)))
    }

    /// How many blocks of a kernel the whole GPU can run at once.
    pub fn resident_blocks(self, kernel: &UserKernel, threads: u32, shared: u32) -> Result<u32> {
        let on_each =
            self.gpu.call(self.client, |_| kernel.function.resident_blocks(threads, shared))?;
        Ok(on_each * self.attribute(Attribute::MULTIPROCESSORS)?.unsigned_abs())
    }

    /// # Safety
    /// The launch must be a valid [`Command`](crate::command::Command) when the stream runs it.
    pub(super) unsafe fn enqueue_user_kernel(
        self,
        stream: &Stream,
        launch: &UserLaunch,
    ) -> Result<()> {
        let UserLaunch { kernel, sizes, is_cooperative, words, starts } = launch;
        let arguments = starts.iter().map(|&start| &words[start..]);
        // SAFETY: the caller guarantees the arguments.
        let Err(error) =
            (unsafe { stream.launch_with(kernel.function, (*sizes, *is_cooperative), arguments) })
        else {
            *locked(&self.gpu.last_launched) = Some(kernel.label.clone());
            return Ok(());
        };
        let label = &kernel.label;
        if error.code() == Some(COOPERATIVE_GRID_TOO_LARGE) {
            let most = self.resident_blocks(kernel, sizes.block.iter().product(), sizes.shared)?;
            bail!(
                "{label} synchronises its grid, so all its blocks must run at once, but only {most} of this size fit on {}",
                self.gpu.info
            );
        } else if *is_cooperative
            && (error.code() == Some(NOT_SUPPORTED) || error.failure == Failure::NoSymbol)
        {
            bail!(
                "{label} synchronises its grid, which {} cannot do: that takes sm_60 and CUDA 9",
                self.gpu.info
            );
        }
        Err(refused_launch(label, *sizes, kernel.max_threads, &error)
            .unwrap_or_else(|| self.gpu.explain(error, self.client)))
    }
}
