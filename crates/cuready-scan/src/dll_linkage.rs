//! Which DLLs a target's files on disk would get on Windows.
//!
//! Windows only says that "a module could not be found", and names the file that was opened. The one
//! that is really missing can be any of its imports or theirs, so all are followed, and not just CUDA's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cuready_catalogue::dlls::{CXX_RUNTIME, FIRST_WITH_NEW_MUTEX};
use cuready_catalogue::libraries::{is_cuda_library, is_driver_library};
use cuready_catalogue::releases::release_numbers;
use cuready_loader::{LinkMap, Loader};
use cuready_model::inventory::{Inventory, LinkedFile, NeededLibrary, Package};
use cuready_model::loader::Lookup;
use cuready_model::path::{dll_stem, file_name, folder_of, is_pyd, is_test_folder, path_text};
use cuready_os::python;

use crate::added_folders::AddedFolders;

/// The files of one package, or of none.
type Group<'a> = (Option<&'a Arc<Package>>, Vec<&'a str>);

/// Fills in `linked`. `nearby` are the folders in which a DLL that is not found may have a copy.
pub fn find_linked(inventory: &mut Inventory, loader: &Loader, nearby: &BTreeSet<String>) {
    let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for (path, package) in &inventory.loadable_files {
        groups.entry(package.as_ref()).or_default().push(path);
    }
    let added = AddedFolders::new(&groups, nearby);
    let follow = |(package, files): Group| {
        let mut linked = of_package(package.map(|package| &**package), &files, loader, &added);
        linked.iter_mut().for_each(|file| file.package = package.cloned());
        linked
    };
    // NVIDIA's libraries are reached through the files that use them, unless the target has no others.
    let is_nvidias = |(_, files): &Group| files.iter().all(|path| is_cuda_library(file_name(path)));
    let (nvidias, others): (Vec<Group>, Vec<Group>) =
        groups.clone().into_iter().partition(is_nvidias);
    let followed = if others.is_empty() { nvidias } else { others };
    inventory.linked = followed.into_iter().flat_map(follow).collect();
}

fn of_package(
    package: Option<&Package>,
    files: &[&str],
    loader: &Loader,
    added: &AddedFolders,
) -> Vec<LinkedFile> {
    let site = package.map_or(".", |package| folder_of(&package.location));
    let python = python::prefix_of_site(site.as_ref()).and_then(python::interpreter).map(path_text);
    let is_used =
        |path: &&str| !path.strip_prefix(site).unwrap_or("").split('/').any(is_test_folder);
    let mut files: Vec<_> = files.iter().copied().filter(is_used).collect();
    // A Python package's programs are tools beside it. Its modules come first, since they load its DLLs.
    if files.iter().any(|path| is_pyd(path)) {
        files.retain(|path| dll_stem(path).is_some());
    }
    // Of those, the ones nearest to the top are the likeliest to be imported.
    let is_in_own_folder = |path: &str| {
        package.is_some_and(|package| path.starts_with(&format!("{site}/{}/", package.name)))
    };
    files.sort_by_key(|path| {
        let is_library = dll_stem(path).is_some() && !is_pyd(path);
        (
            is_library,
            is_cuda_library(file_name(path)),
            !is_in_own_folder(path),
            path.matches('/').count(),
        )
    });

    let (mut linked, mut loaded, mut folders) = (Vec::new(), BTreeSet::new(), Vec::new());
    for path in files {
        let name = file_name(path).to_ascii_lowercase();
        let is_entry = is_pyd(path) || dll_stem(path).is_none();
        if !is_entry && (loaded.contains(&name) || (is_cuda_library(&name) && !linked.is_empty())) {
            continue;
        }
        let map = loop {
            let Some(map) = load(path, python.as_deref(), &folders, loader) else { break None };
            let missing = map.lookups().filter(|lookup| lookup.loaded().is_none());
            let missing: Vec<_> = missing.map(|lookup| lookup.name.as_str()).collect();
            if dll_stem(path).is_none() || !added.extend(&mut folders, package, &missing) {
                break Some(map);
            }
        };
        let Some(map) = map else { continue };
        // Packages such as setuptools hold a launcher for each processor.
        if is_for_other_processor(&map) {
            continue;
        }
        loaded.extend(map.files().map(|file| file_name(file).to_ascii_lowercase()));
        linked.push(describe(path, &map, |name| added.any_copy(name, loader)));
    }
    // The modules that need nothing are kept beside those that do, to show how much of the package fails.
    let has_needs = linked.iter().any(|file| !file.needs.is_empty());
    linked.retain(|file| !file.needs.is_empty() || (has_needs && is_pyd(&file.path)));
    linked
}

/// Every Windows has this DLL, so only a file for another processor misses it.
fn is_for_other_processor(map: &LinkMap) -> bool {
    let mut lookups = map.lookups();
    lookups.any(|it| it.name.eq_ignore_ascii_case("kernel32.dll") && it.loaded().is_none())
}

/// A program by itself, or a library as this Python would open it.
fn load<'a>(
    path: &str,
    python: Option<&str>,
    added: &[String],
    loader: &'a Loader,
) -> Option<LinkMap<'a>> {
    if dll_stem(path).is_none() {
        return loader.load(path).ok();
    }
    let process = python.and_then(|python| loader.load(python).ok());
    let mut process = process.unwrap_or_else(|| loader.plain_program());
    process.add_dll_folders(added);
    loader.is_library(path).then(|| process.import(path))?;
    Some(process)
}

/// What a file needs that may matter: CUDA's DLLs, those that are not found, and a runtime that is too old.
pub fn describe(
    path: &str,
    map: &LinkMap,
    find_copy: impl Fn(&str) -> Option<String>,
) -> LinkedFile {
    let need = |lookup: &Lookup| {
        let (name, need) = (lookup.name.as_str(), NeededLibrary::of(lookup.clone()));
        let is_cuda = is_cuda_library(name);
        match lookup.loaded() {
            // Programs delay the imports that not every Windows has, and ask before they call them.
            None if lookup.is_delayed && !is_cuda => None,
            None => Some(NeededLibrary { nearby: find_copy(name), ..need }),
            Some(_) if is_driver_library(name) => Some(need),
            Some(_) if is_cuda => {
                Some(NeededLibrary { lacking: map.missing_exports(lookup), ..need })
            }
            Some(runtime) if name.eq_ignore_ascii_case(CXX_RUNTIME) => {
                let (built, installed) =
                    (map.newest_linker_using(name)?, runtime.version.as_ref()?);
                let is_new =
                    |version| release_numbers(version) >= release_numbers(FIRST_WITH_NEW_MUTEX);
                let is_too_old = is_new(&built) && !is_new(installed);
                is_too_old.then(|| NeededLibrary { least_version: Some(built.clone()), ..need })
            }
            Some(_) => None,
        }
    };
    let needs = map.lookups().filter(|lookup| lookup.needed_by.is_some()).filter_map(need);
    LinkedFile {
        path: path.to_owned(),
        package: None,
        is_program: dll_stem(path).is_none(),
        needs: needs.collect(),
    }
}
