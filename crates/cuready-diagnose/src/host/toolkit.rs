//! What would go wrong in a build here, and search paths that are set but have no effect.

use cuready_arch::CudaVersion;
use cuready_finding::{
    Action, Cause, Confidence, EnvChange, Finding, Install, Installer, Requirement, Scope, Setup,
    Severity, Subject,
};
use cuready_model::host::{Nvcc, Snapshot, TOOLKIT_VARIABLES};
use cuready_model::path::folder_of;

use super::by_rule;
use crate::program::{toolkits, update_driver};
use crate::search_path::add_folder;

/// The first release that accepts each GCC as its newest, for a toolkit whose header cannot be read.
const NEWEST_GCC: [(u32, u32, u32); 11] = [
    (8, 0, 5),
    (9, 0, 6),
    (9, 2, 7),
    (10, 1, 8),
    (11, 0, 9),
    (11, 1, 10),
    (11, 4, 11),
    (12, 0, 12),
    (12, 4, 13),
    (12, 8, 14),
    (13, 0, 15),
];
const LAST_TABLED: CudaVersion = CudaVersion::new(13, 0);
const INSTALL_BUILD_TOOLS: &str = "winget install Microsoft.VisualStudio.2022.BuildTools --override '--passive --add Microsoft.VisualStudio.Workload.VCTools --includeRecommended'";

type NvccRule = fn(&Nvcc, &Snapshot) -> Option<Finding>;

/// The rules about the nvcc that a build would use, with their ids.
const NVCC_RULES: [(&str, NvccRule); 4] = [
    ("nvcc-newer-than-driver", against_driver),
    ("nvcc-cannot-build-for-gpu", against_gpus),
    ("nvcc-refuses-host-compiler", against_host_compiler),
    ("nvcc-finds-no-cl", without_cl),
];

pub fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let toolkit = &snapshot.toolkit;
    let mut found = by_rule("library-folder-on-path", libraries_on_path(snapshot));
    found.extend(by_rule("toolkit-variable", home(snapshot)));
    if let Some(nvcc) = toolkit.nvcc.as_ref().or(toolkit.home_nvcc.as_ref()) {
        let about_nvcc = NVCC_RULES.map(|(id, rule)| by_rule(id, rule(nvcc, snapshot)));
        let origin = format!("{} is CUDA {}", nvcc.path, nvcc.version);
        found.extend(
            about_nvcc
                .into_iter()
                .flatten()
                .map(|finding| finding.about(Subject::file(&nvcc.path)).led_by([origin.clone()])),
        );
    }
    let at_most_warning =
        |finding: Finding| finding.at_worst(Severity::Warning).scope(Scope::Environment);
    found.into_iter().map(at_most_warning).collect()
}

fn setup(snapshot: &Snapshot) -> Setup {
    Setup::of(&snapshot.passive.place)
}

fn conda_install(packages: impl IntoIterator<Item = Requirement>) -> Action {
    Action::Install(Install::new(Installer::Conda, packages))
}

fn libraries_on_path(snapshot: &Snapshot) -> Vec<Finding> {
    let unsearched = snapshot.libraries.unsearched_folders.iter();
    let finding = |folder: &String| {
        let summary = format!("{folder} is on PATH, where the loader does not look");
        let finding = Finding::new(Cause::LibraryMissing, summary)
            .about(Subject::file(folder))
            .evidence(["PATH finds programs; libraries are found through LD_LIBRARY_PATH"]);
        add_folder(finding, folder, &snapshot.passive)
    };
    // A stubs folder must stay off the loader's path, and WSL puts its own folder on PATH.
    let is_mistake =
        |folder: &&String| !folder.contains("stubs") && !folder.starts_with("/usr/lib/wsl");
    unsearched
        .filter(|entry| entry.is_on_path)
        .map(|entry| &entry.folder)
        .filter(is_mistake)
        .map(finding)
        .collect()
}

fn home(snapshot: &Snapshot) -> Option<Finding> {
    let toolkit = &snapshot.toolkit;
    let set =
        |name| Some((name, snapshot.passive.variable(name).filter(|value| !value.is_empty())?));
    let (name, folder) = TOOLKIT_VARIABLES.into_iter().find_map(set)?;
    let setup = &setup(snapshot);
    let finding = match (&toolkit.home_nvcc, &toolkit.nvcc) {
        (Some(home), Some(other)) if home.version != other.version => {
            let summary = format!(
                "{name} is CUDA {}, but the nvcc on PATH is {}",
                home.version, other.version
            );
            let finding = Finding::new(Cause::BuildVersionMismatch, summary)
                .about(Subject::setting(name))
                .evidence([format!("{name} is {folder:?}, and that nvcc is {}", other.path)]);
            let prepend =
                Action::set_env("PATH", EnvChange::Prepend(folder_of(&home.path).to_owned()));
            return Some(finding.action("Use one toolkit", prepend, setup));
        }
        (Some(_), _) => return None,
        _ if toolkit.home_exists => {
            Finding::new(Cause::ToolkitMissing, format!("there is no nvcc under {name}"))
                .severity(Severity::Note)
        }
        _ => Finding::new(
            Cause::ToolkitMissing,
            format!("{name} names a folder that does not exist"),
        ),
    };
    let finding = finding
        .about(Subject::setting(name))
        .evidence([format!("{name} is {folder:?}; only builds need it")]);
    let nvcc = toolkit.nvcc.as_ref().map(|nvcc| nvcc.path.trim_end_matches(".exe"));
    Some(match nvcc.and_then(|path| path.strip_suffix("/bin/nvcc")) {
        Some(real) => finding.action(
            "Point it at the toolkit on PATH",
            Action::set_env(name, EnvChange::Set(real.to_owned())),
            setup,
        ),
        None if snapshot.passive.place.is_conda => finding
            .action(
                "To build, install nvcc into the conda environment",
                conda_install([Requirement::any("cuda-nvcc")]),
                setup,
            )
            .action(
                "Then point the variable at that environment",
                Action::set_env(name, EnvChange::CopyOf("CONDA_PREFIX".to_owned())),
                setup,
            ),
        None => finding
            .advice("To build, install the CUDA toolkit and point it at that; otherwise unset it"),
    })
}

fn against_driver(nvcc: &Nvcc, snapshot: &Snapshot) -> Option<Finding> {
    let driver = snapshot.probe.driver()?;
    let cuda = snapshot.probe.cuda.filter(|cuda| *cuda < nvcc.version)?;
    let (summary, severity, needed) = match driver.branch() < nvcc.version.runtime_branch() {
        true => (
            "programs built with this nvcc will not start",
            Severity::Warning,
            nvcc.version.runtime_branch(),
        ),
        false => (
            "this nvcc's PTX is too new for the driver, though its machine code runs",
            Severity::Note,
            nvcc.version.branch(),
        ),
    };
    let cause = if severity == Severity::Note { Cause::PtxTooNew } else { Cause::DriverTooOld };
    let finding =
        Finding::new(cause, summary).severity(severity).evidence([format!("this is {driver}")]);
    let finding = update_driver(finding, needed, None);
    Some(match snapshot.passive.place.is_conda {
        true => finding.action(
            "Or use an older toolkit",
            conda_install([
                Requirement::any("cuda-nvcc"),
                Requirement::exactly("cuda-version", cuda),
            ]),
            &setup(snapshot),
        ),
        false => finding.advice(format!("Or use CUDA {cuda} or older")),
    })
}

fn against_gpus(nvcc: &Nvcc, snapshot: &Snapshot) -> Option<Finding> {
    let gpu = snapshot
        .probe
        .gpus
        .iter()
        .filter_map(|gpu| gpu.identity.as_ref())
        .find(|gpu| !gpu.capability.is_built_by(nvcc.version))?;
    let summary = format!("this nvcc cannot build for the {} ({})", gpu.name, gpu.capability);
    let finding = Finding::new(Cause::ToolkitWrongForGpu, summary);
    Some(finding.advice(format!("Use {}", toolkits(gpu.capability))))
}

fn against_host_compiler(nvcc: &Nvcc, snapshot: &Snapshot) -> Option<Finding> {
    let compiler = snapshot.toolkit.host_compiler.as_ref()?;
    let flags =
        ["NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"].map(|name| snapshot.passive.variable(name));
    let is_allowed =
        flags.iter().flatten().any(|flags| flags.contains("allow-unsupported-compiler"));
    let tabled = NEWEST_GCC
        .iter()
        .rfind(|&&(major, minor, _)| CudaVersion::new(major, minor) <= nvcc.version);
    let is_windows = !snapshot.passive.place.os.is_linux();
    let tabled =
        tabled.filter(|_| !compiler.is_clang && !is_windows && nvcc.version <= LAST_TABLED);
    let newest = compiler.newest_allowed.or(tabled.map(|&(.., gcc)| gcc));
    let newest = newest.filter(|newest| compiler.major > *newest && !is_allowed)?;
    if is_windows {
        let [own, newest] = [compiler.major, newest].map(|number| format!("14.{}", number % 100));
        let summary = format!("this nvcc refuses Visual C++ {own}: it takes {newest} at most");
        let finding = Finding::new(Cause::HostCompilerUnsupported, summary)
            .evidence([format!("it would call {}", compiler.path)])
            .advice("Install a newer CUDA toolkit");
        return Some(finding.advice(format!(
            "Or add build tools no newer than v{newest} in Visual Studio Installer, and choose them with -vcvars_ver"
        )));
    }
    let (name, program) = if compiler.is_clang { ("Clang", "clang++") } else { ("GCC", "g++") };
    let summary = format!("this nvcc refuses {name} {}: it takes {newest} at most", compiler.major);
    let finding = Finding::new(Cause::HostCompilerUnsupported, summary)
        .confidence(if compiler.newest_allowed.is_some() {
            Confidence::Proven
        } else {
            Confidence::Likely
        })
        .evidence([format!("it would call {}", compiler.path)]);
    Some(match snapshot.passive.place.is_conda && !compiler.is_clang {
        true => finding.action(
            "Install an older one",
            conda_install([Requirement::exactly("gxx", newest)]),
            &setup(snapshot),
        ),
        false => finding.action(
            format!("Install {program}-{newest}, and have nvcc use it"),
            Action::set_env(
                "NVCC_APPEND_FLAGS",
                EnvChange::Append(format!("-ccbin {program}-{newest}")),
            ),
            &setup(snapshot),
        ),
    })
}

/// Only Visual Studio's own shells have its compiler on `PATH`, so this is no more than a note.
fn without_cl(_: &Nvcc, snapshot: &Snapshot) -> Option<Finding> {
    let is_lacking =
        !snapshot.passive.place.os.is_linux() && snapshot.toolkit.host_compiler.is_none();
    let finding = Finding::new(Cause::HostCompilerUnsupported, "this nvcc will not find cl.exe")
        .severity(Severity::Note)
        .evidence(["it is not on PATH; only builds need it"]);
    is_lacking.then(|| match &snapshot.toolkit.unsearched_cl {
        Some(cl) => {
            let prepend = Action::set_env("PATH", EnvChange::Prepend(folder_of(cl).to_owned()));
            finding.action(
                "To build, put Visual Studio's compiler on PATH",
                prepend,
                &setup(snapshot),
            )
        }
        None => finding.fix("To build, install Visual Studio's C++ tools", INSTALL_BUILD_TOOLS),
    })
}
