//! The fixes for code that does not suit a GPU or a driver.

use cuready_arch::{Branch, Capability, Driver, Gpu};
use cuready_catalogue::frameworks::{BuildTool, Framework, TORCH};
use cuready_catalogue::libraries::Library;
use cuready_finding::{
    Action, Cause, Finding, Installer, Operation, Requirement, Setup, Subject, Version,
};
use cuready_model::inventory::{Form, Inventory, Package};

use super::Machine;
use super::unit::Unit;

const DRIVER: &str = "nvidia-driver";
const FIND: &str = "find";

/// The toolkits that can build for a GPU, for use in a sentence.
pub fn toolkits(gpu: Capability) -> String {
    match (gpu.first_toolkit(), gpu.last_toolkit()) {
        (Some(first), Some(last)) => format!("CUDA {first} to {last}"),
        (Some(first), None) => format!("CUDA {first} or newer"),
        (None, _) => format!("a CUDA release that knows {gpu}"),
    }
}

/// The setup for changing a package. What installed it is a better guide than the environment:
/// an environment that uv made has no pip, and a conda environment can hold pip's packages.
pub fn setup_for(package: Option<&Package>, inventory: &Inventory, setup: &Setup) -> Setup {
    let metadata = package.and_then(|package| inventory.metadata.get(&package.location));
    let installer = metadata.and_then(|metadata| Installer::named(metadata.installer.as_deref()?));
    Setup { python_installer: installer.unwrap_or(setup.python_installer), ..*setup }
}

/// Runs `cuready find` for another release of a Python package.
pub fn search(package: &Package, machine: Machine) -> Action {
    // A leading hyphen would make the name an option.
    let name = package.name.trim_start_matches('-').to_owned();
    let mut arguments = vec![FIND.to_owned(), name, "--gpu".to_owned(), machine.gpu.to_string()];
    if let Some(driver) = machine.driver {
        arguments.extend(["--driver".to_owned(), driver.branch().to_string()]);
    }
    Action::cuready(arguments)
}

/// Whether the action runs `cuready find`, which `find` itself must not advise.
pub fn is_search(action: &Action) -> bool {
    matches!(action, Action::Run { operation: Operation::Cuready(arguments) }
        if arguments.first().is_some_and(|command| command == FIND))
}

/// How a library that is not NVIDIA's is probably built.
fn build_tool(unit: &Unit) -> BuildTool {
    let name = unit.distribution().map(|package| package.name.as_str());
    let names_torch = name.is_some_and(|name| name.starts_with(TORCH.module))
        || unit.name().contains(TORCH.module);
    match name.and_then(Framework::of_distribution) {
        Some(framework) => framework.build_tool,
        None if unit.links_torch || names_torch => TORCH.build_tool,
        None if unit.form == Form::Image => BuildTool::FATBIN,
        None => BuildTool::CMAKE,
    }
}

/// Adds the ways to get code for the GPU into the library.
pub fn rebuild(finding: Finding, unit: &Unit, machine: Machine, setup: &Setup) -> Finding {
    let (gpu, toolkits) = (machine.gpu, toolkits(machine.gpu));
    let rebuild =
        |tool| Action::Rebuild { capability: gpu, tool, installer: setup.python_installer };
    let finding = match Library::of_file(unit.name()) {
        Some(library) => {
            let text = format!(
                "Install a release of {} that supports {gpu}; it will be for {toolkits}",
                library.name
            );
            let finding =
                finding.action(text, Action::obtain(Requirement::any(library.name)), setup);
            match library.build_tool {
                Some(tool) => finding.action("Or build it from its source", rebuild(tool), setup),
                None => finding,
            }
        }
        None => {
            let tool = build_tool(unit);
            let place = if tool == TORCH.build_tool { ", in its source folder" } else { "" };
            let start = if finding.fixes.is_empty() { "Rebuild" } else { "Or rebuild" };
            let finding = finding.action(
                format!("{start} for this GPU with {toolkits}{place}"),
                rebuild(tool),
                setup,
            );
            match tool == BuildTool::CMAKE {
                true => finding.action(
                    "Or, where the build calls nvcc itself, add this target",
                    rebuild(BuildTool::NVCC),
                    setup,
                ),
                false => finding,
            }
        }
    };
    match unit.distribution() {
        // NVIDIA's libraries in another package's wheel cannot be replaced one by one either.
        Some(package) => {
            let text =
                format!("Or install another build of {}, one that lists {gpu}", package.name);
            finding.action(text, search(package, machine), setup)
        }
        None => finding,
    }
}

/// Installs a driver of this branch or a later one.
pub fn newer_driver(branch: Branch) -> Action {
    Action::obtain(Requirement::at_least(DRIVER, branch.0))
}

/// The branch that an action of [`newer_driver`] asks for.
pub fn driver_installed_by(action: &Action) -> Option<Branch> {
    let Action::Install(install) = action else { return None };
    match &install.packages[..] {
        [Requirement { name, version: Some(Version::AtLeast(branch)) }] if name == DRIVER => {
            branch.parse().ok().map(Branch)
        }
        _ => None,
    }
}

/// Adds the driver that would do, unless the GPU's support ended before it.
pub fn update_driver(finding: Finding, needed: Branch, gpu: Option<Capability>) -> Finding {
    if let Some((gpu, last)) =
        gpu.zip(gpu.and_then(Capability::last_driver).filter(|last| *last < needed))
    {
        return finding.evidence([format!("no driver after {last} supports {gpu}")]);
    }
    let needed = needed.max(gpu.and_then(Capability::first_driver).unwrap_or_default());
    let start = if finding.fixes.is_empty() { "Install" } else { "Or install" };
    finding.action(
        format!("{start} {}", needed.or_newer()),
        newer_driver(needed),
        &Setup::default(),
    )
}

/// The finding for a driver that came after `last`, the GPU's last branch.
pub fn dropped(driver: &Driver, gpu: &Gpu, last: Branch) -> Finding {
    let action = Action::obtain(Requirement::series(DRIVER, last));
    Finding::new(Cause::DriverWrongForGpu, format!("{driver} no longer supports {gpu}"))
        .about(Subject::gpus([gpu.capability]))
        .action(format!("Install a driver of branch {last}"), action, &Setup::default())
}

/// Adds the advice to use a build from a toolkit that the driver supports.
pub fn older_build(finding: Finding, driver: Branch) -> Finding {
    let start = if finding.fixes.is_empty() { "Use" } else { "Or use" };
    match driver.cuda() {
        Some(cuda) => finding.advice(format!("{start} a build made with CUDA {cuda} or older")),
        None => finding,
    }
}
