//! The environment's libraries: which package has which, and where else a library can be found.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use cuready_catalogue::frameworks::Framework;
use cuready_catalogue::libraries::Library;
use cuready_loader::{LinkMap, Loader};
use cuready_model::inventory::{Inventory, Package};
use cuready_model::path::{file_name, folder_of, is_shared_library, is_test_folder};
use cuready_model::stack::Python;
use cuready_scan::{Environment, library_folders};

pub struct Files<'a> {
    pub loader: &'a Loader,
    python: Option<&'a str>,
    /// Each package's shared libraries, by the package's name.
    by_package: BTreeMap<&'a str, BTreeSet<&'a str>>,
    by_name: HashMap<&'a str, Vec<(&'a str, &'a Arc<Package>)>>,
    /// Where NVIDIA's wheels and conda keep libraries, whether or not a target requires them.
    shared_folders: Vec<String>,
}

/// Whether a file's name is that of one of NVIDIA's libraries, perhaps renamed for a wheel.
pub fn is_nvidias(path: &str) -> bool {
    Library::of_file(file_name(path)).is_some()
}

impl<'a> Files<'a> {
    pub fn new(
        environment: &Environment,
        targets: &[&'a Inventory],
        python: Option<&'a Python>,
        loader: &'a Loader,
    ) -> Self {
        let sites = environment.consulted();
        let mut files = Self {
            loader,
            python: python.map(|python| python.path.as_str()),
            by_package: BTreeMap::new(),
            by_name: HashMap::new(),
            shared_folders: sites.iter().flat_map(|site| library_folders(site)).collect(),
        };
        for (path, package) in targets.iter().flat_map(|target| &target.loadable_files) {
            let Some(package) = package.as_ref().filter(|_| is_shared_library(path)) else {
                continue;
            };
            let site = folder_of(&package.location);
            let mut folders = path.strip_prefix(site).unwrap_or(path).split('/');
            if !folders.any(is_test_folder)
                && files.by_package.entry(&package.name).or_default().insert(path)
            {
                files.by_name.entry(file_name(path)).or_default().push((path, package));
            }
        }
        files
    }

    /// A package's shared libraries.
    pub fn of(&self, package: &Package) -> impl Iterator<Item = &'a str> + use<'a, '_> {
        self.by_package.get(package.name.as_str()).into_iter().flatten().copied()
    }

    /// The package's libraries that link one of NVIDIA's or a framework's.
    pub fn using_gpu(&self, package: &Package) -> Vec<&'a str> {
        let uses_gpu = |path: &&str| {
            let needs = self.loader.needs(path).unwrap_or_default();
            !is_nvidias(path)
                && self.loader.is_library(path)
                && needs
                    .iter()
                    .any(|name| is_nvidias(name) || Framework::of_library(name).is_some())
        };
        self.of(package).filter(uses_gpu).collect()
    }

    /// The package that has this file.
    pub fn owner(&self, path: &str) -> Option<&'a Arc<Package>> {
        let real = Path::new(path).canonicalize().ok();
        let mut copies = self.by_name.get(file_name(path))?.iter();
        let (_, package) = copies.find(|(copy, _)| Path::new(copy).canonicalize().ok() == real)?;
        Some(package)
    }

    /// The copies of a library in the environment: those of `user` first, and then others' and NVIDIA's.
    pub fn copies(&self, name: &str, user: &Package) -> Vec<String> {
        let mut owned: Vec<_> = self.by_name.get(name).into_iter().flatten().collect();
        owned.sort_by_key(|(_, package)| package.name != user.name);
        let shared = self.shared_folders.iter().map(|folder| format!("{folder}/{name}"));
        let owned = owned.into_iter().map(|(path, _)| (*path).to_owned());
        owned.chain(shared.filter(|path| Path::new(path).is_file())).collect()
    }

    /// A framework's libraries that extensions link, with the package that has them.
    pub fn of_framework(&self, framework: &Framework) -> Vec<(&'a str, &'a Arc<Package>)> {
        let all = self.by_name.iter().filter(|(name, _)| {
            Framework::of_library(name).is_some_and(|owner| owner.module == framework.module)
        });
        let all = all.flat_map(|(_, copies)| copies.iter().copied());
        let mut own: Vec<_> =
            all.filter(|(_, package)| framework.has_distribution(&package.name)).collect();
        own.sort();
        own
    }

    /// A Python that has just started. Its own search path counts, as in a conda environment.
    pub fn new_process(&self) -> LinkMap<'a> {
        let python = self.python.and_then(|path| self.loader.load(path).ok());
        python.unwrap_or_else(|| self.loader.plain_program())
    }
}
