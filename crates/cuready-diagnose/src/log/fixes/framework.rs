//! The fix that installs another build of the framework that failed. The catalogue chooses the build.

use cuready_arch::{Capability, CudaVersion, Driver, Gpu};
use cuready_catalogue::frameworks::{FRAMEWORKS, Framework, TORCH};
use cuready_catalogue::stack::extensions::Extension;
use cuready_finding::{Action, Cause, Finding, Fix};
use cuready_model::inventory::Package;

use super::Case;
use crate::program::{Question, Replacement};

/// Stand-ins for a GPU that the log does not name. Builds that run on both also run on all between.
const USUAL_GPUS: [Capability; 2] = [Capability::TURING, Capability(120)];
/// The commonest of the GPUs that recent builds have dropped.
const PASCAL: Capability = Capability(61);
/// The first release of CUDA whose builds of PyTorch have code for Blackwell, and none for Pascal.
const FIRST_WITHOUT_PASCAL: CudaVersion = CudaVersion::new(12, 8);
/// The release of CUDA that a driver is taken to support where the log does not say.
const USUAL_DRIVER: CudaVersion = CudaVersion::new(12, 0);

impl Case<'_> {
    /// The framework that the failure came through, or else one that the log speaks of.
    pub(super) fn framework(&self) -> Option<&'static Framework> {
        let can_be_replaced =
            |framework: &&Framework| framework.is_foundation() || framework.cuda_switch.is_some();
        let of_module = |module: &str| match module {
            "jaxlib" | "jax_plugins" => Framework::of_module("jax"),
            "cupy_backends" => Framework::of_module("cupy"),
            _ if Extension::of_module(module).is_some() => Framework::of_module(TORCH.module),
            _ => Framework::of_module(module),
        };
        let in_traceback = self.modules().filter_map(of_module);
        let spoken_of = FRAMEWORKS.iter().filter(|framework| self.facts.shows(framework.module));
        let has_version =
            |framework: &&Framework| self.facts.python.version_of(framework.module).is_some();
        let installed = FRAMEWORKS.iter().filter(has_version);
        let is_python = self.facts.shows("python") || !self.facts.shows("native");
        in_traceback.chain(spoken_of).chain(installed).find(can_be_replaced).filter(|_| is_python)
    }
}

/// No fix if the build that suits the machine is the one that is installed.
pub fn other_build(case: &Case) -> Vec<Fix> {
    let Some(framework) = case.framework() else { return Vec::new() };
    let facts = case.facts;
    if facts.shows("windows") && framework.is_only_for_linux {
        return Vec::new();
    }
    let (gpus, assumption) = gpus_to_serve(case, framework);
    // The oldest driver that such a GPU is likely to have, so that the build asks no more of it than it must.
    let first_toolkit =
        gpus.iter().filter_map(|gpu| gpu.capability.first_toolkit()).chain([USUAL_DRIVER]).max();
    let assumed = first_toolkit.filter(|_| {
        gpus.iter().all(|gpu| gpu.capability.is_built_by(USUAL_DRIVER) || gpu.capability > PASCAL)
    });
    let assumed = assumed.map(|cuda| Driver::reporting(cuda, None));
    let is_too_old = |driver: &Driver| {
        gpus.iter().any(|gpu| gpu.capability.first_driver() > Some(driver.branch()))
    };
    let stated = facts
        .driver
        .as_ref()
        .map(|(driver, _)| driver)
        .filter(|driver| case.cause == Cause::DriverTooOld || !is_too_old(driver));
    let question = Question {
        gpus: &gpus,
        driver: stated.or(assumed.as_ref()),
        setup: facts.setup,
        ..Question::default()
    };

    let installed = installed(case, framework);
    let replacement =
        Replacement::described(framework, &installed, &question, facts.python.minor_version);
    let is_installed = replacement.choice().is_some_and(|choice| {
        framework.module == TORCH.module
            && choice.keeps_release
            && facts.torch_cuda() == Some(choice.build.cuda)
    });
    let has_build =
        replacement.choice().is_some() || framework.cuda_switch.is_some() || !facts.gpus.is_empty();
    if is_installed || !has_build {
        return Vec::new();
    }
    let first = replacement.add_cuda_build(Finding::new(case.cause, "")).fixes.swap_remove(0);
    let steps = Vec::from_iter(Some(first.action).filter(|action| *action != Action::Advice));
    vec![case.fix(first.text + assumption, steps)]
}

/// The GPUs that the build must run on and, if they are only a guess, the words that say so.
fn gpus_to_serve(case: &Case, framework: &Framework) -> (Vec<Gpu>, &'static str) {
    let facts = case.facts;
    let (guess, words): (&[_], _) = match (case.cause, &facts.driver) {
        _ if !facts.gpus.is_empty() => {
            return (facts.gpus.iter().map(|(gpu, _)| gpu.clone()).collect(), "");
        }
        _ if framework.module != TORCH.module => (&[Capability::TURING], ""),
        (Cause::NoKernelImage, _)
            if facts.torch_cuda() >= Some(FIRST_WITHOUT_PASCAL) || facts.shows("old-gpu") =>
        {
            (
                &[PASCAL],
                ". That is for a GPU that the installed build has dropped, such as a GTX 10 card or a V100",
            )
        }
        (_, Some((driver, _))) if driver.branch() < FIRST_WITHOUT_PASCAL.branch() => {
            (&[Capability::TURING], "")
        }
        (Cause::DriverTooOld | Cause::PtxTooNew, None) => (&[Capability::TURING], ""),
        _ => (
            &USUAL_GPUS,
            ". That suits RTX 20 to RTX 50 cards; for a GTX 10 card or a V100, take the cu126 build",
        ),
    };
    (guess.iter().copied().map(Gpu::from).collect(), words)
}

/// The packages that the log shows. Without a full list, PyTorch's companions are taken to be there
/// too, since replacing it alone would break them.
fn installed(case: &Case, framework: &Framework) -> Vec<Package> {
    let python = &case.facts.python;
    let mut packages = python.packages.clone();
    let is_unseen = |name: &&&str| !python.is_listed && python.version_of(name).is_none();
    let assumed = framework.companions.iter().filter(is_unseen);
    packages.extend(assumed.map(|name| Package {
        location: String::new(),
        name: (*name).to_owned(),
        version: None,
    }));
    packages
}
