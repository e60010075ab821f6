//! Which CUDA libraries a target's files on disk would load in this environment.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use cuready_catalogue::frameworks::FRAMEWORKS;
use cuready_catalogue::libraries::{LIBRARIES, folder_on_windows, is_cuda_library};
use cuready_loader::{LinkMap, Loader, Root};
use cuready_model::inventory::{Inventory, LinkedFile, NeededLibrary};
use cuready_model::loader::Lookup;
use cuready_model::path::{file_name, folder_of, path_text};

use crate::dll_linkage;

/// The CUDA libraries that one file needs, from the link map that `loader` made. `None` if it needs none.
pub fn linked_file(
    path: &str,
    map: &LinkMap,
    loader: &Loader,
    nearby: &BTreeSet<String>,
) -> Option<LinkedFile> {
    let find_copy = |name: &str| copy_in(nearby, name);
    match cfg!(windows) {
        true => {
            Some(dll_linkage::describe(path, map, find_copy)).filter(|file| !file.needs.is_empty())
        }
        false => with_search(path, map, loader, find_copy),
    }
}

fn with_search(
    path: &str,
    map: &LinkMap,
    loader: &Loader,
    mut find_nearby: impl FnMut(&str) -> Option<String>,
) -> Option<LinkedFile> {
    let need = |lookup: &Lookup| {
        let lacking = || {
            let (user, winner) = (lookup.needed_by.as_ref()?, lookup.loaded()?);
            Some(loader.missing_symbols(user, &lookup.displaced()?.path, &winner.path))
        };
        NeededLibrary {
            nearby: lookup.loaded().is_none().then(|| find_nearby(&lookup.name)).flatten(),
            lacking: lacking().unwrap_or_default(),
            ..NeededLibrary::of(lookup.clone())
        }
    };
    let needs: Vec<_> =
        map.cuda_lookups().filter(|lookup| lookup.needed_by.is_some()).map(need).collect();
    let is_program = map.is_program();
    (!needs.is_empty()).then(|| LinkedFile {
        path: path.to_owned(),
        package: None,
        is_program,
        needs,
    })
}

fn copy_in(folders: &BTreeSet<String>, name: &str) -> Option<String> {
    folders.iter().map(|folder| format!("{folder}/{name}")).find(|copy| Path::new(copy).is_file())
}

/// Fills in `linked`. `sites` are the folders of the Python environment, where known.
pub fn find_linked(inventory: &mut Inventory, loader: &Loader, sites: &[String]) {
    let is_alone = inventory.loadable_files.len() == 1;
    let mut nearby = BTreeSet::new();
    let mut sites: BTreeSet<_> = sites.iter().cloned().collect();
    for (path, package) in &inventory.loadable_files {
        nearby.extend(is_cuda_library(file_name(path)).then(|| folder_of(path).to_owned()));
        let site = path.find("-packages/").map(|at| &path[..at + "-packages".len()]);
        let beside = package.as_ref().map(|package| folder_of(&package.location));
        sites.extend(site.or(beside).map(str::to_owned));
    }
    nearby.extend(sites.iter().flat_map(|site| library_folders(site)));
    if cfg!(windows) {
        return dll_linkage::find_linked(inventory, loader, &nearby);
    }
    let may_need_cuda = |path: &str| {
        let needs = loader.needs(path).unwrap_or_default();
        let mentions_cuda = |name: &String| is_cuda_library(name) || name.contains("cuda");
        // Following every library of a large environment would take long, for nothing.
        !needs.is_empty() && (is_alone || !path.contains(".so") || needs.iter().any(mentions_cuda))
    };
    // Many files lack the same few libraries, so the folders are searched once for each name.
    let mut copies = HashMap::new();
    let mut find_nearby = |name: &str| {
        copies.entry(name.to_owned()).or_insert_with(|| copy_in(&nearby, name)).clone()
    };
    let mut follow = |is_nvidias: bool| {
        let files = inventory.loadable_files.iter().filter(|(path, _)| {
            is_cuda_library(file_name(path)) == is_nvidias && may_need_cuda(path)
        });
        let linked = files.filter_map(|(path, package)| {
            let linked = with_search(path, &loader.load(path).ok()?, loader, &mut find_nearby)?;
            Some(LinkedFile { package: package.clone(), ..linked })
        });
        linked.collect::<Vec<_>>()
    };
    // NVIDIA's libraries are reached through the files that use them, unless the target has no others.
    inventory.linked =
        Some(follow(false)).filter(|files| !files.is_empty()).unwrap_or_else(|| follow(true));
}

/// Where NVIDIA's wheels, PyTorch's older ones and conda keep libraries for other packages' use.
pub fn library_folders(site: &str) -> Vec<String> {
    let root = Root::default();
    let site = path_text(std::path::absolute(site).unwrap_or_default());
    let wheels = root.list(format!("{site}/nvidia"));
    let wheels = wheels.iter().map(|name| format!("nvidia/{name}/lib"));
    let of_libraries =
        LIBRARIES.iter().flat_map(|library| library.folder.into_iter().chain(library.old_folder));
    let with_libraries = FRAMEWORKS.iter().filter(|framework| !framework.libraries.is_empty());
    let of_frameworks = with_libraries.map(|framework| format!("{}/lib", framework.module));
    let of_nvidia = wheels.chain(of_libraries.map(str::to_owned));
    let of_nvidia =
        of_nvidia.map(|folder| if cfg!(windows) { folder_on_windows(&folder) } else { folder });
    let conda = root.exists(format!("{site}/../../../conda-meta")).then_some("../..".to_owned());
    let folders = of_nvidia.chain(of_frameworks).chain(conda);
    folders.map(|folder| format!("{site}/{folder}")).filter(|folder| root.exists(folder)).collect()
}
