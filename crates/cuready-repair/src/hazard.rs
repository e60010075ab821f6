//! What was chosen for the higher target when the program was built, and may not suit the lower.

use cuready_arch::{Capability, CudaVersion, Target};
use cuready_finding::{Cause, Confidence, Finding, Severity};
use memchr::memmem;

use crate::shortened;
use crate::text::{Function, words};

/// A reason why code that assembles may still misbehave.
#[derive(Clone, Debug, PartialEq)]
pub enum Hazard {
    /// A kernel whose launch chooses how much shared memory it has, and the limits in KiB.
    SharedMemory(String, u32, u32),
    /// A kernel that only stops.
    Hollow(String),
    /// From Volta on, the threads of a warp can wait for one another.
    Lockstep,
    /// The host code is from this release, which has dropped the GPU.
    Dropped(CudaVersion),
    /// What the assembler warned of.
    Warning(String),
    /// A signature that no longer holds, and was dropped.
    Signature(String),
}

/// The most shared memory that a block can have, in KiB.
fn shared_limit(gpu: Capability) -> u32 {
    match gpu.0 {
        ..70 => 48,
        70..75 => 96,
        75 => 64,
        80 | 87 => 163,
        90..120 => 227,
        _ => 99,
    }
}

/// CUB and Thrust ask the driver which target this kernel was built for, and size their launches by it.
pub fn asks_its_target(functions: &[Function]) -> bool {
    functions.iter().any(|it| it.is_kernel && it.name.contains("EmptyKernel"))
}

/// A kernel of theirs that is launched by that answer.
pub fn dispatched<'a>(functions: &[Function<'a>]) -> Option<&'a str> {
    let names = functions.iter().filter(|it| it.is_kernel).map(|it| it.name);
    let is_theirs = |name: &&str| name.contains("3cub") || name.contains("6thrust");
    names
        .filter(is_theirs)
        .find(|name| !name.contains("EmptyKernel"))
        .filter(|_| asks_its_target(functions))
}

/// The arrays of `.extern .shared`, whose size is the launch's to choose.
fn dynamic_arrays(text: &[u8]) -> impl Iterator<Item = &str> {
    memmem::find_iter(text, b".extern").filter_map(|at| {
        let mut words = words(&text[at..]).map(|it| it.1).skip(1);
        words.next().filter(|it| *it == ".shared")?;
        words.take_while(|it| *it != ";").last()
    })
}

/// The hazards of running a module that was built for one target on another GPU.
pub fn of(text: &[u8], functions: &[Function], built: Target, gpu: Capability) -> Vec<Hazard> {
    let (had, has) = (shared_limit(built.capability), shared_limit(gpu));
    let user = |array| functions.iter().find(|it| it.mentions(array));
    let shared = (has < had).then(|| dynamic_arrays(text).find_map(user)).flatten();
    let hollow = functions.iter().find(|it| it.is_kernel && it.is_hollow());
    let is_lockstep = built.capability.major() >= 7 && gpu.major() < 7;
    let hazards = [
        shared.map(|it| Hazard::SharedMemory(shortened(it.name), had, has)),
        hollow.map(|it| Hazard::Hollow(shortened(it.name))),
        is_lockstep.then_some(Hazard::Lockstep),
    ];
    hazards.into_iter().flatten().collect()
}

impl Hazard {
    pub fn finding(&self, name: &str, gpu: Capability) -> Finding {
        let (summary, evidence) = match self {
            Self::SharedMemory(kernel, had, has) => (
                format!("{name} may ask for more shared memory than {gpu} has"),
                format!(
                    "{kernel} takes its size from the launch; a block could have {had} KiB, and now {has}"
                ),
            ),
            Self::Hollow(kernel) => (
                format!("{name} has a kernel that only stops"),
                format!(
                    "{kernel} may have been left empty for its target, and be the one that is chosen on {gpu}"
                ),
            ),
            Self::Lockstep => (
                format!("{name} may hang on {gpu}"),
                "it was built for GPUs on which a warp's threads can wait for one another"
                    .to_owned(),
            ),
            Self::Dropped(toolkit) => (
                format!("the host code of {name} may refuse {gpu}"),
                format!("it is from CUDA {toolkit} or later, which no longer supports that GPU"),
            ),
            Self::Warning(text) => (format!("the assembler warns of {name}"), text.clone()),
            Self::Signature(member) => {
                return Finding::new(Cause::Unknown, format!("the copy of {name} is not signed"))
                    .scope(cuready_finding::Scope::Program)
                    .severity(Severity::Warning)
                    .evidence([format!("{member} no longer held, and was left out")])
                    .advice("Sign it again, if whatever loads it requires that");
            }
        };
        let finding = Finding::new(Cause::KernelFault, summary).evidence([evidence]);
        finding.severity(Severity::Warning).confidence(Confidence::Possible)
    }
}
