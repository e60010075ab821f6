//! Editable installs, whose code stays in a source folder.
//!
//! Scanning all of that folder would take in old builds, data sets and often a whole environment.
//! So the files that lead Python there are read, and never run: `.pth` files that add folders to its
//! path, and the import hooks that build back ends write, which spell out the modules' paths.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuready_model::inventory::Package;
use serde::de::IgnoredAny;

use super::files::{ModuleFolder, is_extension_module, name_of, read_text};
use super::search_path::folders_in_pth;
use crate::folder::PACKAGE_MARKER;

/// What a meson build would install, by kind and then by present path. meson-python imports those.
const MESON_PLAN: &str = "meson-info/intro-install_plan.json";
/// Folders of a project that hold no code which is imported from them.
const NOT_MODULES: [&str; 7] = ["build", "dist", "target", "test", "tests", "docs", "node_modules"];

pub struct Editable {
    /// The project's folder.
    pub source: PathBuf,
    /// The files that were installed at the top of the environment's folder of packages.
    pub hooks: Vec<PathBuf>,
    /// The names under which it is imported, if it declares them.
    pub modules: Option<Vec<String>>,
    /// The distribution's normalised name.
    pub name: String,
}

#[cfg(any(unix, windows))]
fn folder_at(url: &str) -> Option<PathBuf> {
    url::Url::parse(url).ok()?.to_file_path().ok()
}

/// A web page has no folders.
#[cfg(not(any(unix, windows)))]
fn folder_at(_: &str) -> Option<PathBuf> {
    None
}

impl Editable {
    /// The source folder that a `direct_url.json` names, if it is that of an editable install.
    pub fn source_in(direct_url: &str) -> Option<PathBuf> {
        let origin: serde_json::Value = serde_json::from_str(direct_url).ok()?;
        let url = origin["url"].as_str().filter(|_| origin["dir_info"]["editable"] == true)?;
        let folder = folder_at(url)?;
        Some(match origin["subdirectory"].as_str() {
            Some(inner) if folder.join(inner).is_dir() => folder.join(inner),
            _ => folder,
        })
    }

    /// The package as located in its source folder. Files count as tests or examples by their path
    /// below the location, and a project may well be checked out under `~/test`.
    pub fn relocated(&self, package: &Package) -> Arc<Package> {
        Arc::new(Package {
            location: cuready_model::path::path_text(&self.source),
            ..package.clone()
        })
    }

    /// The files and folders that Python imports it from. None lies inside another.
    pub fn paths(&self) -> Vec<PathBuf> {
        let hooks = |ending: &'static str| {
            self.hooks.iter().filter(move |hook| hook.extension().is_some_and(|its| its == ending))
        };
        let roots: Vec<_> = hooks("pth").flat_map(|file| folders_in_pth(file)).collect();
        let mut paths: BTreeSet<_> = roots.iter().flat_map(|root| self.modules_in(root)).collect();
        for code in hooks("py").filter_map(|file| read_text(file)) {
            let named = absolute_paths_in(&code).filter(|path| !roots.contains(path));
            paths.extend(named.flat_map(|path| self.modules_at(&path)));
        }
        if paths.is_empty() {
            let usual = ["", "src", "python"].map(|base| self.source.join(base));
            paths.extend(
                usual
                    .iter()
                    .flat_map(|root| ModuleFolder::list(root).modules_named(&self.likely_names())),
            );
        }
        if paths.is_empty() {
            paths.extend(self.modules_in(&self.source));
        }
        let is_inner = |path: &PathBuf| path.ancestors().skip(1).any(|outer| paths.contains(outer));
        paths.iter().filter(|path| !is_inner(path)).cloned().collect()
    }

    /// The declared names, or else `corp_tool` and `corp` for the distribution `corp-tool`.
    fn likely_names(&self) -> Vec<String> {
        let first_word = self.name.split('-').next().unwrap_or_default().to_owned();
        self.modules.clone().unwrap_or_else(|| vec![self.name.replace('-', "_"), first_word])
    }

    /// Its modules in a folder on Python's path, which may be the whole project's.
    fn modules_in(&self, root: &Path) -> Vec<PathBuf> {
        let listed = ModuleFolder::list(root);
        let mut modules = listed.modules_named(&self.likely_names());
        if self.modules.as_ref().is_some_and(|names| names.is_empty() || !modules.is_empty()) {
            return modules;
        }
        let (folders, files): (Vec<_>, Vec<_>) =
            listed.entries.into_iter().partition(|path| path.is_dir());
        let (packages, others): (Vec<_>, Vec<_>) = folders
            .into_iter()
            .filter(|folder| may_be_imported(folder))
            .partition(|folder| folder.join(PACKAGE_MARKER).is_file());
        modules.extend(packages);
        // Any folder can be imported as a namespace, but few at a project's top are meant to be.
        if modules.is_empty() || root != self.source {
            modules.extend(others);
        }
        modules.extend(files.into_iter().filter(|file| is_extension_module(file)));
        modules
    }

    /// What a path in an import hook stands for.
    fn modules_at(&self, path: &Path) -> Vec<PathBuf> {
        let Some(folder) = path.parent().filter(|folder| folder.parent().is_some()) else {
            return Vec::new();
        };
        if let Some(plan) = read_text(&path.join(MESON_PLAN)) {
            let plan: BTreeMap<String, BTreeMap<PathBuf, IgnoredAny>> =
                serde_json::from_str(&plan).unwrap_or_default();
            return plan.into_values().flat_map(BTreeMap::into_keys).collect();
        }
        match name_of(path) {
            PACKAGE_MARKER => vec![folder.to_owned()],
            // setuptools can map a package to the project's own folder.
            _ if path == self.source && path.join(PACKAGE_MARKER).is_file() => {
                vec![path.to_owned()]
            }
            _ if self.source.starts_with(path) || path.join("CMakeCache.txt").is_file() => {
                Vec::new()
            }
            _ if path.is_dir() || is_extension_module(path) => vec![path.to_owned()],
            _ if path.exists() => Vec::new(),
            // setuptools leaves out the ending of a single module.
            name => ModuleFolder::list(folder).modules_named(&[name.to_owned()]),
        }
    }
}

fn may_be_imported(folder: &Path) -> bool {
    let name = name_of(folder);
    name.chars().all(|c| c.is_alphanumeric() || c == '_')
        && !NOT_MODULES.contains(&name)
        && !["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.join(mark).exists())
}

/// The string literals in Python code that start with a slash.
fn absolute_paths_in(code: &str) -> impl Iterator<Item = PathBuf> {
    code.match_indices(['\'', '"']).filter_map(|(at, quote)| {
        let mut chars = Some(&code[at + 1..]).filter(|rest| rest.starts_with('/'))?.chars();
        let mut path = String::new();
        loop {
            match chars.next().filter(|c| *c != '\n')? {
                '\\' => path.push(chars.next()?),
                c if quote.starts_with(c) => return Some(path.into()),
                c => path.push(c),
            }
        }
    })
}
