//! CUDA libraries that the loader cannot find, and how to supply them.

use cuready_arch::Capability;
use cuready_catalogue::libraries::{
    Library, Origin, Supply, folder_on_windows, is_cuda_library, is_driver_library, release_of,
};
use cuready_finding::{
    Action, Cause, Confidence, Finding, Install, Installer, Requirement, Setup, Severity,
};
use cuready_model::inventory::{LinkedFile, NeededLibrary};
use cuready_model::path::{file_name, folder_of, is_pyd};

use super::Surroundings;
use crate::listed;
use crate::search_path::{MissingLibraries, add_folder_for, search_also};

pub fn finding(file: &LinkedFile, around: Surroundings) -> Option<Finding> {
    // A missing driver is the host's finding.
    let is_missing = |need: &&NeededLibrary| {
        need.lookup.loaded().is_none()
            && !is_driver_library(file_name(&need.lookup.name))
            && is_cuda_library(file_name(&need.lookup.name))
            && (file.is_program || is_pyd(&file.path) || need.nearby.is_none())
    };
    let needs: Vec<_> = file.needs.iter().filter(is_missing).collect();
    let first = needs.first()?;
    let names: Vec<_> = needs.iter().map(|need| need.lookup.name.as_str()).collect();

    let user =
        first.lookup.needed_by.as_deref().filter(|user| file_name(user) != file_name(&file.path));
    let summary =
        format!("{} needs {}, which the loader cannot find", file_name(&file.path), listed(&names));
    let finding = Finding::new(Cause::LibraryMissing, summary)
        // The program that loads a library may have loaded what it needs already.
        .confidence(if file.is_program { Confidence::Proven } else { Confidence::Likely })
        .evidence([format!("in {}", file.path)])
        .evidence(user.map(|user| format!("through {user}")))
        .evidence(needs.iter().flat_map(|need| need.lookup.flaws()));
    let finding = match needs.iter().all(|need| need.lookup.is_delayed) {
        true => finding.severity(Severity::Warning).evidence([
            "the import is delayed, so the program starts, and fails at its first call",
        ]),
        false => finding,
    };

    let name = names[0];
    let unsearched = around.unsearched_folders.iter().find(|folder| folder.offers(name));
    let (folder, why_unseen) = match (unsearched, &first.nearby) {
        (Some(found), _) if found.is_on_path => {
            (&*found.folder, "is on PATH, which finds only programs")
        }
        (_, Some(nearby)) => (folder_of(nearby), "the loader does not search"),
        (Some(found), _) => (&*found.folder, "the loader does not search"),
        (None, None) => {
            let python_package = file.package.as_deref().filter(|package| package.is_python());
            let mut releases = file.needs.iter().filter_map(|need| release_of(&need.lookup.name));
            let wanted = MissingLibraries {
                names: &names,
                cuda_major: releases.next().map(|cuda| cuda.major),
                site: python_package.map(|package| folder_of(&package.location)),
                searches_packages: None,
                is_for_module: is_pyd(&file.path),
            };
            return Some(install(finding, wanted, around));
        }
    };
    let finding = finding.evidence([format!("{name} is in {folder}, which {why_unseen}")]);
    Some(add_folder_for(file, finding, folder, around.passive))
}

/// Adds the packages that supply the missing libraries.
pub fn install(finding: Finding, wanted: MissingLibraries, around: Surroundings) -> Finding {
    let (MissingLibraries { names, cuda_major, .. }, setup) = (wanted, &around.setup);
    let gpus: Vec<Capability> = around.gpus.iter().map(|gpu| gpu.capability).collect();
    let supply = |name: &&str| {
        let library = Library::of_file(name)?;
        Some((library, library.supply(name, cuda_major?, &gpus)?))
    };
    let supplies: Option<Vec<_>> = names.iter().map(supply).collect();
    let is_python = wanted.site.is_some();
    let with_package =
        supplies.zip(cuda_major).and_then(|(supplies, cuda_major)| match setup.python_installer {
            Installer::Conda => Some((with_conda(&supplies, cuda_major)?, supplies)),
            installer if is_python => Some((with_pip(&supplies, installer)?, supplies)),
            _ => None,
        });

    let Some((install, supplies)) = with_package else {
        let for_cuda = cuda_major.map(|major| format!(" for CUDA {major}")).unwrap_or_default();
        let product = Library::of_file(names[0]).filter(|_| names.len() == 1);
        let product = product
            .map(|library| format!(", which is part of {}", library.name))
            .unwrap_or_default();
        let install = Install {
            packages: names.iter().copied().map(Requirement::any).collect(),
            ..Install::default()
        };
        let text = format!(
            "Install {}{for_cuda}{product}; another major version will not do",
            listed(names)
        );
        return finding.action(text, Action::Install(install), setup);
    };
    let mut text = format!("Install {}; another major version will not do", listed(names));
    let has_other_majors =
        |library: &&Library| matches!(library.origin, Origin::Separate(majors) if majors.len() > 1);
    if let Some(library) = supplies.iter().map(|(library, _)| *library).find(has_other_majors) {
        text += &format!(
            ". This replaces any other {} in the environment, which other packages may need",
            library.name
        );
    }
    let is_conda = install.installer == Some(Installer::Conda);
    let finding = finding.action(text, Action::Install(install), setup);
    if is_conda { finding } else { show_to_loader(finding, wanted, &supplies, setup) }
}

fn requirements(
    packages: impl Iterator<Item = Option<(String, Option<String>)>>,
) -> Option<Vec<Requirement>> {
    let mut requirements = Vec::new();
    for package in packages {
        let requirement = match package? {
            (name, Some(series)) => Requirement::series(name, series),
            (name, None) => Requirement::any(name),
        };
        if !requirements.contains(&requirement) {
            requirements.push(requirement);
        }
    }
    Some(requirements)
}

fn with_conda(supplies: &[(&Library, Supply)], cuda_major: u32) -> Option<Install> {
    let packages =
        supplies.iter().map(|(_, supply)| Some((supply.conda?.to_owned(), supply.series.clone())));
    let cuda = Some(("cuda-version".to_owned(), Some(cuda_major.to_string())));
    Some(Install::new(Installer::Conda, requirements(packages.chain([cuda]))?))
}

fn with_pip(supplies: &[(&Library, Supply)], installer: Installer) -> Option<Install> {
    let packages =
        supplies.iter().map(|(_, supply)| Some((supply.pypi.clone()?, supply.series.clone())));
    Some(Install::new(installer, requirements(packages)?))
}

/// pip puts NVIDIA's libraries where the loader does not look, and only some packages look there.
fn show_to_loader(
    finding: Finding,
    wanted: MissingLibraries,
    supplies: &[(&Library, Supply)],
    setup: &Setup,
) -> Finding {
    let (site_packages, text) = match (wanted.site, wanted.searches_packages) {
        (None, _) | (_, Some(true)) => return finding,
        (Some(site), Some(false)) => {
            (site, "Then put its folder on the loader's path, since pip does not")
        }
        (Some(site), None) => (
            site,
            "Then, if the loader still does not find it, put its folder on the loader's path",
        ),
    };
    let here = |folder: &str| {
        if setup.os.is_linux() { folder.to_owned() } else { folder_on_windows(folder) }
    };
    let mut folders: Vec<_> = supplies
        .iter()
        .filter_map(|(_, supply)| Some(format!("{site_packages}/{}", here(supply.folder?))))
        .collect();
    folders.dedup();
    match folders.is_empty() {
        true => finding,
        false => finding.action(
            text,
            search_also(&folders, wanted.is_for_module.then_some(site_packages), setup),
            setup,
        ),
    }
}
