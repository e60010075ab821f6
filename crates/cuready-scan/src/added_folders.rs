//! The folders that Python packages add to Windows' search for DLLs.
//!
//! Since 3.8, Python does not look on `PATH` for the DLLs that a module needs. A package calls
//! `os.add_dll_directory` or loads them itself. Its code is never run here, so its source is searched
//! for such a call, and for the words that show which folders it may mean.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::Path;
use std::sync::Arc;

use cuready_loader::Loader;
use cuready_model::inventory::Package;
use cuready_model::path::{folder_of, path_text};
use cuready_os::{programs, python};

use crate::python::files::{entries, read_text};

const CALLS: [&str; 7] = [
    "add_dll_directory",
    "AddDllDirectory",
    "SetDllDirectory",
    "LoadLibrary",
    "CDLL(",
    "WinDLL(",
    "load_nvidia_dynamic_lib",
];

/// What the source of a package shows.
#[derive(Clone, Copy, Default)]
struct Habits {
    adds_folders: bool,
    names_toolkit: bool,
    names_nvidias_packages: bool,
    names_path: bool,
}

pub struct AddedFolders<'a> {
    /// The folders of each package's programs and DLLs.
    folders: BTreeMap<Option<&'a Package>, BTreeSet<String>>,
    /// The folders of NVIDIA's packages and of frameworks, whether or not those are targets.
    shared: &'a BTreeSet<String>,
    /// By the folder of the source files.
    habits: RefCell<BTreeMap<String, Habits>>,
}

impl Habits {
    fn in_folder(folder: &str) -> Self {
        let files = entries(folder.as_ref()).into_iter();
        let sources = files.filter(|path| path.extension().is_some_and(|ending| ending == "py"));
        let of_source = |source: String| {
            let has = |words: &[&str]| words.iter().any(|word| source.contains(word));
            // NVIDIA's cuda-pathfinder looks in all of these places.
            let looks_everywhere = has(&["pathfinder"]);
            has(&CALLS).then(|| Self {
                adds_folders: true,
                names_toolkit: looks_everywhere || has(&["CUDA_PATH", "CUDA_HOME"]),
                names_nvidias_packages: looks_everywhere || has(&["\"nvidia", "'nvidia"]),
                names_path: looks_everywhere || has(&["\"PATH\"", "'PATH'", "which("]),
            })
        };
        sources.filter_map(|path| of_source(read_text(&path)?)).fold(Self::default(), Self::or)
    }

    fn or(self, other: Self) -> Self {
        Self {
            adds_folders: self.adds_folders | other.adds_folders,
            names_toolkit: self.names_toolkit | other.names_toolkit,
            names_nvidias_packages: self.names_nvidias_packages | other.names_nvidias_packages,
            names_path: self.names_path | other.names_path,
        }
    }
}

fn has(folder: &str, name: &str) -> bool {
    Path::new(folder).join(name).is_file()
}

impl<'a> AddedFolders<'a> {
    pub fn new(
        files: &BTreeMap<Option<&'a Arc<Package>>, Vec<&str>>,
        shared: &'a BTreeSet<String>,
    ) -> Self {
        let absolute = |path: &&str| Some(path_text(std::path::absolute(path).ok()?.parent()?));
        let folders = files.iter().map(|(package, files)| {
            (package.map(|package| &**package), files.iter().filter_map(absolute).collect())
        });
        Self { folders: folders.collect(), shared, habits: RefCell::default() }
    }

    /// A copy of a DLL in the target, in its environment or on `PATH`.
    pub fn any_copy(&self, name: &str, loader: &Loader) -> Option<String> {
        let on_path = programs::path_folders().into_iter().map(path_text);
        let folders = self.folders.values().flatten().chain(self.shared).cloned().chain(on_path);
        let mut copies = folders.map(|folder| format!("{}/{name}", folder.trim_end_matches('/')));
        copies.find(|copy| loader.is_library(copy))
    }

    /// Adds the folders that have a missing DLL, and that `user` or what it imports would add.
    /// Returns whether there were any.
    pub fn extend(
        &self,
        added: &mut Vec<String>,
        user: Option<&Package>,
        missing: &[&str],
    ) -> bool {
        if missing.is_empty() {
            return false;
        }
        let own = self.folders.iter().filter(|(package, _)| **package == user);
        let own: Vec<_> = own.flat_map(|(_, folders)| folders).collect();
        let habits = own.iter().copied().chain(&*added).map(|folder| self.habits_around(folder));
        let habits = habits.fold(Habits::default(), Habits::or);
        let is_wanted = |folder: &String| missing.iter().any(|name| has(folder, name));
        let is_added = |folder: &&String| {
            // delvewheel bundles a wheel's DLLs in such a folder, and adds the call for it.
            folder.ends_with(".libs")
                || (habits.adds_folders && own.contains(folder))
                || (habits.names_nvidias_packages && self.shared.contains(*folder))
                || self.habits_around(folder).adds_folders
        };
        let in_packages = self.folders.values().flatten().chain(self.shared);
        let in_packages = in_packages.filter(|folder| is_wanted(folder)).filter(is_added).cloned();
        let outside = outside_folders(habits, user).into_iter().filter(is_wanted);
        let new: BTreeSet<_> =
            in_packages.chain(outside).filter(|folder| !added.contains(folder)).collect();
        let has_grown = !new.is_empty();
        added.extend(new);
        has_grown
    }

    /// What the source in a folder shows, with that of the Python packages above it.
    fn habits_around(&self, folder: &str) -> Habits {
        let folders =
            std::iter::successors(Some(folder), |folder| Some(folder.rsplit_once('/')?.0));
        let inside = folders.take_while(|folder| !folder.ends_with("site-packages"));
        let read = |folder: &str| {
            *self
                .habits
                .borrow_mut()
                .entry(folder.to_owned())
                .or_insert_with(|| Habits::in_folder(folder))
        };
        inside
            .filter(|folder| has(folder, "__init__.py"))
            .map(read)
            .fold(Habits::default(), Habits::or)
    }
}

/// The folders outside `site-packages` that a package with these habits may add.
fn outside_folders(habits: Habits, package: Option<&Package>) -> Vec<String> {
    let site = package.map(|package| Path::new(folder_of(&package.location)));
    // Intel's packages put their DLLs here, where conda has its own.
    let prefix = site.and_then(python::prefix_of_site).filter(|_| habits.adds_folders);
    let mut folders = Vec::from_iter(prefix.map(|prefix| prefix.join("Library/bin")));
    if habits.names_toolkit {
        let is_toolkit = |name: &str| name.starts_with("CUDA_PATH") || name == "CUDA_HOME";
        let named = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_toolkit));
        folders.extend(
            named.flat_map(|(_, home)| ["bin", "bin/x64"].map(|bin| Path::new(&home).join(bin))),
        );
    }
    if habits.names_path {
        folders.extend(programs::path_folders());
    }
    folders.iter().map(path_text).collect()
}
