//! A kernel is compiled for each list of argument types and each kind of processor on first use, and
//! then kept.

use std::sync::Arc;

use cuready_expr::ptx::Generation;
use cuready_jit::log::Messages;
use cuready_jit::{
    ArgumentType, HostKernel, Lowered, MAX_BLOCK, MAX_GRID, MAX_THREADS, Program, Target,
};
use rustc_hash::FxHashMap;

use crate::error::bail;
use crate::sync::BriefLock;
use crate::{Error, Launch, Module, Result};

/// No GPU has more shared memory for a block than this.
const MAX_DYNAMIC_SHARED: u32 = 256 << 10;

/// Takes what a kernel has printed.
type Print = Arc<dyn Fn(&str) -> Result<()> + Send + Sync>;

/// A kernel's source, and what it has been compiled to.
pub struct PythonKernel {
    program: Program,
    print: Print,
    /// There is a map for the CPU and for each generation of GPUs.
    compiled: BriefLock<[FxHashMap<Vec<ArgumentType>, Arc<Compiled>>; 3]>,
}

/// A kernel for one list of argument types.
pub struct Compiled {
    pub lowered: Lowered,
    /// What errors call it.
    pub label: String,
    pub entry_name: String,
    pub is_cooperative: bool,
    pub reader: Option<LogReader>,
    pub code: Code,
    /// A second form with fewer registers, if a launch has had too many threads for the first.
    pub for_large_blocks: BriefLock<Option<Module>>,
}

pub enum Code {
    Host(Box<HostKernel>),
    Gpu(Module),
}

/// Turns what a kernel has left in its log into output, and into an exception.
#[derive(Clone)]
pub struct LogReader {
    pub messages: Messages,
    print: Print,
}

impl LogReader {
    pub fn read(&self, log: &[u64]) -> Result<()> {
        let printed = self.messages.printed(log);
        if !printed.is_empty() {
            (self.print)(&printed)?;
        }
        self.messages.failure(log).map_or(Ok(()), |failure| Err(Error::Callback(Box::new(failure))))
    }
}

impl PythonKernel {
    /// Takes the source as the Python package writes it. `print` is given what the kernel prints.
    pub fn new(
        json: &str,
        print: impl Fn(&str) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        match Program::from_json(json) {
            Ok(program) => {
                Ok(Self { program, print: Arc::new(print), compiled: BriefLock::default() })
            }
            Err(error) => bail!("the kernel's source cannot be read: {error}"),
        }
    }

    fn lower(&self, types: &[ArgumentType], target: Target) -> Result<Lowered> {
        self.program.lower(types, target).map_err(|error| Error::Callback(Box::new(error)))
    }

    /// The kernel's PTX for these arguments, in the form for sm_30 or for sm_70.
    pub fn ptx(&self, types: &[ArgumentType], is_for_volta: bool) -> Result<String> {
        let generation = if is_for_volta { Generation::Volta } else { Generation::Kepler };
        Ok(self.lower(types, Target::Gpu(generation))?.ptx(false))
    }

    pub(crate) fn compile(&self, types: &[ArgumentType], target: Target) -> Result<Arc<Compiled>> {
        let kind = match target {
            Target::Cpu => 0,
            Target::Gpu(Generation::Kepler) => 1,
            Target::Gpu(Generation::Volta) => 2,
        };
        if let Some(known) = self.compiled.lock()[kind].get(types) {
            return Ok(known.clone());
        }
        let (lowered, label) =
            (self.lower(types, target)?, format!("kernel {:?}", self.program.name()));
        let code = match target {
            Target::Cpu => Code::Host(
                HostKernel::new(&lowered)
                    .map(Box::new)
                    .map_err(|error| Error::Callback(Box::new(error)))?,
            ),
            Target::Gpu(_) => Code::Gpu(Module::from_bytes(&label, lowered.ptx(false))?),
        };
        let reader = lowered
            .messages
            .clone()
            .map(|messages| LogReader { messages, print: self.print.clone() });
        let (entry_name, is_cooperative) = (lowered.entry_name(), lowered.is_cooperative());
        let compiled = Arc::new(Compiled {
            lowered,
            label,
            entry_name,
            is_cooperative,
            reader,
            code,
            for_large_blocks: BriefLock::default(),
        });
        Ok(self.compiled.lock()[kind].entry(types.to_vec()).or_insert(compiled).clone())
    }
}

/// Checks the limits that every GPU has. The compiled code relies on them, on the CPU too.
pub fn check_sizes(label: &str, Launch { grid, block, shared }: Launch) -> Result<()> {
    let is_within =
        |sizes: [u32; 3], most: [u32; 3]| sizes.iter().zip(most).all(|(&size, most)| size <= most);
    if !is_within(block, MAX_BLOCK) || !(1..=MAX_THREADS).contains(&block.iter().product()) {
        bail!(
            "{label} cannot have blocks of {block:?}: a block has from 1 to {MAX_THREADS} threads, and at most {MAX_BLOCK:?}"
        );
    } else if !is_within(grid, MAX_GRID) {
        bail!("{label} cannot have a grid of {grid:?}: the largest is {MAX_GRID:?}");
    } else if shared > MAX_DYNAMIC_SHARED {
        bail!("{label} cannot have {shared} bytes of shared memory: no GPU has that much");
    }
    Ok(())
}
