//! Runs a kernel on the host, as machine code from Cranelift.
//!
//! A block's threads take turns on one of the host's. If they never wait for each other, the compiled
//! function loops over them, and over a row of blocks. Otherwise it runs one thread up to its next wait, and saves what that
//! thread still needs in its frame; [`schedule`] decides who goes on.

mod layout;
mod operations;
mod order;
mod schedule;
mod translate;
mod usual_path;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use cranelift_frontend::FunctionBuilderContext;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, ModuleError, default_libcall_names};

use self::layout::Layout;
use crate::ir::{Op, Wait};
use crate::lower::{CompileError, Lowered};

/// It takes the context and a frame, as [`layout`] describes them, and returns a status.
type Compiled = unsafe extern "C" fn(*const u64, *mut u64) -> u64;

/// A kernel as the host's machine code.
pub struct HostKernel {
    function: Compiled,
    layout: Layout,
    /// The kind of each wait and where it is in the source, by its number.
    waits: Vec<(Wait, String)>,
    words: usize,
    /// A bound on the instructions that a thread runs, if it has no loop that may be long.
    pub cost: Option<usize>,
    /// Whether one call of [`HostKernel::run`] must be given all the blocks.
    pub is_serial: bool,
    /// It owns the code. The lock is only there to make it `Sync`.
    module: Mutex<Option<JITModule>>,
}

/// One launch of a [`HostKernel`].
#[derive(Clone, Copy)]
pub struct HostLaunch<'a> {
    /// The blocks on each axis.
    pub grid: [u32; 3],
    /// The threads of a block on each axis.
    pub block: [u32; 3],
    /// The bytes of dynamic shared memory.
    pub shared: u32,
    /// The kernel's arguments.
    pub words: &'a [u64],
    /// A bit for each of the first 64 arrays that no other of the host's threads uses. Adding to
    /// those takes no atomic instruction.
    pub private_arrays: u64,
    /// Setting this ends the launch soon, even in the middle of a loop.
    pub is_stopped: &'a AtomicBool,
}

/// Why some blocks did not run to their end.
#[derive(Debug)]
pub enum Stop {
    /// The launch was stopped, or a thread wrote a failure to the log.
    Failed,
    /// The threads wait for each other for ever, at these places.
    Deadlock(String),
    /// So many bytes could not be allocated.
    OutOfMemory(usize),
}

impl HostKernel {
    /// Compiles a kernel that was lowered for the CPU.
    pub fn new(lowered: &Lowered) -> Result<Self, CompileError> {
        Self::compile(lowered).map_err(|error| CompileError {
            text: format!("{} cannot be compiled for this processor: {error:?}", lowered.name),
        })
    }

    fn compile(lowered: &Lowered) -> Result<Self, Box<ModuleError>> {
        let verifies = if cfg!(debug_assertions) { "true" } else { "false" };
        let flags = [("opt_level", "speed"), ("enable_verifier", verifies)];
        let mut module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?);
        let (mut context, layout) = (module.make_context(), Layout::of(&lowered.code));
        translate::function(
            &lowered.code,
            &layout,
            &mut context.func,
            &mut FunctionBuilderContext::new(),
        );
        let id = module.declare_anonymous_function(&context.func.signature)?;
        module.define_function(id, &mut context)?;
        module.finalize_definitions()?;
        // SAFETY: `translate` gives the function this signature, in the host's convention.
        #[allow(unsafe_code)]
        let function = unsafe {
            std::mem::transmute::<*const u8, Compiled>(module.get_finalized_function(id))
        };

        let describe = |&id: &crate::ir::Id| match lowered.code[id].op {
            Op::Wait(wait, message) => (wait, lowered.places.place(message).to_owned()),
            op => unreachable!("{op:?} is no wait"),
        };
        let has_long_loop = lowered.code.ops().any(|op| op == Op::IsStopped);
        Ok(Self {
            function,
            waits: layout.waits.iter().map(describe).collect(),
            layout,
            words: lowered.words,
            cost: (!has_long_loop).then(|| lowered.code.ops().count() * lowered.most_rounds),
            // One thread prints in order.
            is_serial: lowered.is_cooperative()
                || lowered.messages.as_ref().is_some_and(|messages| messages.prints()),
            module: Mutex::new(Some(module)),
        })
    }
}

impl Drop for HostKernel {
    fn drop(&mut self) {
        if let Some(module) = self.module.get_mut().ok().and_then(Option::take) {
            // SAFETY: the function is called only through a reference to this kernel.
            #[allow(unsafe_code)]
            unsafe {
                module.free_memory()
            };
        }
    }
}
