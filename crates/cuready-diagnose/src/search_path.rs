//! Fixes that change where the loader looks.

use std::path::Path;

use cuready_finding::{Action, EnvChange, Finding, Operation, Setup};
use cuready_model::host::Passive;
use cuready_model::inventory::LinkedFile;
use cuready_model::loader::{Candidate, DllFolder, Source};
use cuready_model::path::{file_name, folder_of, is_pyd};

use crate::quoted;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// Libraries that are nowhere to be found.
#[derive(Clone, Copy)]
pub struct MissingLibraries<'a> {
    /// Their sonames.
    pub names: &'a [&'a str],
    /// The major release of CUDA that they must be for.
    pub cuda_major: Option<u32>,
    /// Where pip would put them, if it is a Python package that needs them.
    pub site: Option<&'a str>,
    /// Whether that package looks in NVIDIA's Python packages itself, if that is known.
    pub searches_packages: Option<bool>,
    /// Whether a Python module for Windows imports them.
    pub is_for_module: bool,
}

/// The `site-packages` of a module for Windows, whose DLLs Python does not look for on `PATH`.
pub fn site_of_module(file: &LinkedFile) -> Option<&str> {
    let package =
        file.package.as_deref().filter(|package| package.is_python() && is_pyd(&file.path));
    package.map(|package| folder_of(&package.location))
}

/// Makes the loader search these folders. `module_site` is the result of [`site_of_module`].
pub fn search_also(
    folders: &[impl AsRef<str>],
    module_site: Option<&str>,
    setup: &Setup,
) -> Action {
    let folders: Vec<_> = folders.iter().map(|folder| folder.as_ref().to_owned()).collect();
    match module_site {
        Some(site) => Operation::AddDllFolders { site: site.to_owned(), folders }.into(),
        None => {
            let list = folders.join(setup.os.list_separator());
            Action::set_env(setup.os.library_path(), EnvChange::Prepend(list))
        }
    }
}

/// Adds a fix that makes the loader search this folder for the libraries of this file.
pub fn add_folder_for(
    file: &LinkedFile,
    finding: Finding,
    folder: &str,
    passive: &Passive,
) -> Finding {
    if !is_pyd(&file.path) {
        return add_folder(finding, folder, passive);
    }
    let finding = finding.evidence(["Python does not look on PATH for the DLLs of a module"]);
    match site_of_module(file) {
        None => {
            finding.advice(format!("Call os.add_dll_directory with {folder} before the import"))
        }
        site => {
            let setup = &Setup::of(&passive.place);
            let text = "Have this Python call os.add_dll_directory for that folder as it starts";
            finding.action(text, search_also(&[folder], site, setup), setup)
        }
    }
}

/// Adds a fix that makes the loader search this folder.
pub fn add_folder(finding: Finding, folder: &str, passive: &Passive) -> Finding {
    let setup = &Setup::of(&passive.place);
    let finding = finding.action(
        "Put that folder on the loader's path",
        search_also(&[folder], None, setup),
        setup,
    );
    match passive.place.is_conda && setup.os.is_linux() {
        true => finding.action(
            "Then keep that setting for this conda environment",
            Operation::KeepInCondaEnvironment(LIBRARY_PATH).into(),
            setup,
        ),
        false => finding,
    }
}

/// Adds a fix that stops the loader from finding this file.
pub fn remove_folder(finding: Finding, found: &Candidate, passive: &Passive) -> Finding {
    let folder = found.folder();
    match &found.source {
        Source::LibraryPath => {
            let text = format!("Take {folder} off {LIBRARY_PATH}");
            let entries = passive.variable(LIBRARY_PATH).unwrap_or_default().split(':');
            let (removed, kept): (Vec<_>, Vec<_>) = (entries.filter(|entry| !entry.is_empty()))
                .partition(|entry| Path::new(entry) == Path::new(folder));
            let change = match kept.is_empty() {
                _ if removed.is_empty() => return finding.advice(text),
                true => EnvChange::Unset,
                false => EnvChange::Set(kept.join(":")),
            };
            finding.action(text, Action::set_env(LIBRARY_PATH, change), &Setup::of(&passive.place))
        }
        Source::Dll(DllFolder::Path) => {
            let action = Operation::TakeOffPath(folder.to_owned()).into();
            finding.action(format!("Take {folder} off PATH"), action, &Setup::of(&passive.place))
        }
        // What is in Windows' own folders may be needed by any program.
        Source::Dll(DllFolder::System) => {
            finding.advice(format!("Uninstall or update what put {} there", found.path))
        }
        Source::Dll(_) => {
            let text = format!("Rename {}, so that the next copy is loaded", found.path);
            finding.action(text, Operation::SetAside(found.path.clone()).into(), &Setup::of(&passive.place))
        }
        Source::Preload => finding.advice(format!("Take {} off LD_PRELOAD", found.path)),
        Source::Rpath(owner) | Source::Runpath(owner) => finding.fix(
            format!(
                "Link {} again without {folder} in its search path, or edit that path with patchelf; this prints it",
                file_name(owner)
            ),
            format!("patchelf --print-rpath {}", quoted(owner)),
        ),
        Source::Cache | Source::Default | Source::Path => finding.fix(
            format!(
                "Uninstall what put {} there, or take its folder out of /etc/ld.so.conf.d; then refresh the loader's cache",
                found.path
            ),
            "sudo ldconfig",
        ),
    }
}
