//! Installed Python packages, read from their metadata and never imported.

mod distribution;
mod editable;
pub(crate) mod files;
mod installed;
mod interpreter;
mod metadata;
mod record;
mod requirement;
mod search_path;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cuready_catalogue::frameworks::Framework;
use cuready_loader::Loader;
use cuready_model::inventory::{Inventory, Package};
use cuready_model::path::path_text;
use cuready_model::target::normalised_name;
use rayon::prelude::*;

use self::distribution::{Distribution, scan_paths};
use self::files::ModuleFolder;
pub use self::installed::Installed;
pub use self::interpreter::{Interpreter, NotAnEnvironment, ask_python};
pub use self::metadata::read_metadata;
pub use self::record::{Owners, Record, row_path};
use self::requirement::Dependency;
use crate::fault::{Fault, Result};
use crate::item::{self, Item, Kind};
use crate::{Progress, folder};

/// The folders in which packages are looked up by name. By default they are those of the active
/// Python environment, found when first needed.
#[derive(Debug, Default)]
pub struct Environment {
    interpreter: OnceLock<Option<Interpreter>>,
    folders: OnceLock<Vec<PathBuf>>,
    fallback: Vec<PathBuf>,
}

impl Environment {
    /// An environment of just these folders.
    pub fn of(folders: Vec<PathBuf>) -> Self {
        Self { interpreter: None.into(), folders: folders.into(), fallback: Vec::new() }
    }

    /// The active environment, and after it these folders, in the first of which cuready is installed.
    pub fn active_or(fallback: Vec<PathBuf>) -> Self {
        Self { fallback, ..Self::default() }
    }

    /// The one environment that the user most likely means, if cuready is installed in `own_site`.
    pub fn likeliest(own_site: Option<&Path>) -> Self {
        Self { interpreter: Interpreter::likeliest(own_site).into(), ..Self::default() }
    }

    /// The environment of an interpreter, a prefix, a project with `.venv`, or a folder of packages.
    pub fn at(path: &Path) -> std::result::Result<Self, NotAnEnvironment> {
        Ok(Self { interpreter: Some(Interpreter::at(path)?).into(), ..Self::default() })
    }

    fn interpreter(&self) -> Option<&Interpreter> {
        let own_site = self.fallback.first().map(PathBuf::as_path);
        self.interpreter.get_or_init(|| Interpreter::active(own_site)).as_ref()
    }

    /// The Python that imports the packages in this folder.
    pub fn python_for(&self, site: Option<&Path>) -> Option<Interpreter> {
        let is_own = |site: &&Path| self.interpreter().is_some_and(|python| python.has(site));
        let fallback =
            site.filter(|site| self.fallback.iter().any(|own| own == site) && !is_own(site));
        fallback.and_then(Interpreter::of_site).or(self.interpreter().cloned())
    }

    /// The environment's own folder, or else the first one with its packages.
    pub fn location(&self) -> Option<&Path> {
        let program = self.interpreter().and_then(|python| python.program.as_deref());
        let prefix = program.and_then(cuready_os::python::prefix_of_program);
        prefix.or(self.folders().first().map(PathBuf::as_path))
    }

    /// Every distribution, in the order that Python finds them.
    pub fn installed(&self) -> Vec<Installed> {
        self.distributions().into_iter().map(Installed).collect()
    }

    fn distributions(&self) -> Vec<Distribution> {
        let folders = search_path::with_added_folders(self.folders());
        folders.iter().flat_map(|folder| Distribution::list(folder)).collect()
    }

    /// Scans the packages that provide these modules and those that they require, as one target.
    pub fn scan_modules(&self, name: &str, modules: &[String], progress: &Progress) -> Inventory {
        let installed = self.distributions();
        let providers =
            installed.par_iter().filter(|found| modules.iter().any(|name| found.provides(name)));
        let wanted = providers
            .map(|found| Dependency { name: found.package.name.clone(), extras: Vec::new() });
        item::finish(name, scan_closure(&installed, wanted.collect(), &[], progress))
    }

    /// Scans every package, on the current rayon pool. Reports will call the environment `name`.
    pub fn scan_everything(&self, name: &str, progress: &Progress) -> Inventory {
        let (mut installed, mut seen) = (self.distributions(), BTreeSet::new());
        installed.retain(|distribution| seen.insert(distribution.package.name.clone()));
        // An environment often holds an editable install whose source is long gone.
        installed.retain(|found| found.editable().is_none_or(|editable| editable.source.exists()));
        let packages = installed.par_iter().with_max_len(1);
        let mut items: Vec<_> =
            packages.flat_map_iter(|found| found.scan(false, progress)).collect();
        // conda keeps its packages' libraries and programs outside Python's folders.
        let conda = self.location().filter(|prefix| prefix.join("conda-meta").is_dir());
        let names = match cfg!(windows) {
            true => ["Library/bin", "Library/bin/x64", "bin"],
            false => ["lib", "bin", "targets"],
        };
        let folders = conda.iter().flat_map(|prefix| names.map(|name| prefix.join(name)));
        let paths: Vec<_> = folders.flat_map(|folder| files::entries(&folder)).collect();
        items.par_extend(paths.par_iter().flat_map_iter(|path| match path.symlink_metadata() {
            Ok(file) if file.is_file() => folder::scan_file(path, progress),
            Ok(file)
                if file.is_dir()
                    && path.parent().is_some_and(|up| up.ends_with("targets"))
                    && path.join("lib").is_dir() =>
            {
                folder::scan(&path.join("lib"), None, progress)
            }
            _ => Vec::new(),
        }));
        item::finish(name, items)
    }

    /// The folders, if a package has been looked up in them.
    pub fn consulted(&self) -> Vec<String> {
        let folders = self.folders.get().into_iter().flatten();
        folders.map(path_text).collect()
    }

    /// The folders, in the order that Python searches them.
    pub fn folders(&self) -> &[PathBuf] {
        self.folders.get_or_init(|| search_path::of(self.interpreter(), &self.fallback))
    }

    /// Scans the package that `target` names, by distribution or by import, and what it requires.
    pub(crate) fn scan(
        &self,
        import_name: &str,
        extras: &[String],
        progress: &Progress,
    ) -> Result<Vec<Item>> {
        let wanted = Dependency { name: normalised_name(import_name), extras: extras.to_vec() };
        let folders = search_path::with_added_folders(self.folders());
        let installed: Vec<_> =
            folders.iter().flat_map(|folder| Distribution::list(folder)).collect();

        let mut roots = vec![wanted.name.clone()];
        if !installed.iter().any(|distribution| distribution.package.name == wanted.name) {
            let providers =
                installed.par_iter().filter(|distribution| distribution.provides(import_name));
            roots = providers.map(|distribution| distribution.package.name.clone()).collect();
        }
        if roots.is_empty() {
            let in_folder = |folder: &PathBuf| {
                ModuleFolder::list(folder).modules_named(&[import_name.to_owned()])
            };
            let paths = folders.iter().map(in_folder).find(|paths| !paths.is_empty());
            let paths = paths.ok_or_else(|| self.not_found())?;
            let package = Package::at(&path_text(&paths[0]));
            return Ok(scan_paths(paths, &package, progress));
        }
        let requirement =
            |name: &String| Dependency { name: name.clone(), extras: wanted.extras.clone() };
        Ok(scan_closure(&installed, roots.iter().map(requirement).collect(), &roots, progress))
    }

    fn not_found(&self) -> Fault {
        let folders: Vec<_> = self.folders().iter().map(path_text).collect();
        Fault::new(match folders.is_empty() {
            true => {
                "no such file or folder, and no Python could be asked for its packages".to_owned()
            }
            false => format!(
                "no such file or folder, and no package of that name in {}",
                folders.join(", ")
            ),
        })
    }
}

/// Scans the editable installs of the environments in a folder, whose code is in source folders
/// elsewhere. `found` is what the folder itself holds.
pub(crate) fn scan_editables_outside(
    root: &Path,
    found: &[Item],
    progress: &Progress,
) -> Vec<Item> {
    let site = |item: &Item| match &item.kind {
        Kind::Record(record) => Some(PathBuf::from(&record.root)),
        _ => None,
    };
    let sites: BTreeSet<_> = found.iter().filter_map(site).collect();
    let real_root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
    let is_outside =
        |path: &PathBuf| path.canonicalize().is_ok_and(|real| !real.starts_with(&real_root));
    let scan = |distribution: Distribution| {
        let editable = distribution.editable()?;
        // In an unpacked image, the recorded path is relative to the image's root, and not to this machine's.
        if root.join(editable.source.strip_prefix("/").ok()?).exists() {
            return None;
        }
        if !editable.source.exists() {
            let lost = Kind::Unrecognised("an editable install whose source folder does not exist");
            return Some(vec![Item::new(&distribution.package.location, lost)]);
        }
        let paths = editable.paths().into_iter().filter(is_outside).collect();
        let package = editable.relocated(&distribution.package);
        let mut items = scan_paths(paths, &package, progress);
        items.push(distribution.metadata_item(&package.location));
        Some(items)
    };
    sites.iter().flat_map(|site| Distribution::list(site)).filter_map(scan).flatten().collect()
}

/// Scans what the requirements lead to, and the frameworks that the wanted packages link. Not every
/// extension declares its framework: torchaudio 2.11 does not. `targets` are those that the user named.
fn scan_closure(
    installed: &[Distribution],
    wanted: Vec<Dependency>,
    targets: &[String],
    progress: &Progress,
) -> Vec<Item> {
    let scan = |found: &[&Distribution]| -> Vec<Item> {
        let each = found.par_iter().with_max_len(1);
        each.flat_map_iter(|found| found.scan(targets.contains(&found.package.name), progress))
            .collect()
    };
    let names: Vec<_> = wanted.iter().map(|dependency| dependency.name.clone()).collect();
    let declared = closure(installed, wanted);
    let mut items = scan(&declared);

    let is_wanted = |item: &&Item| {
        matches!(item.kind, Kind::Loadable)
            && item.package.as_ref().is_some_and(|package| names.contains(&package.name))
    };
    let linked: BTreeSet<_> = {
        let loader = Loader::here();
        let needs = items.iter().filter(is_wanted).filter_map(|item| loader.needs(&item.path));
        needs.flatten().filter_map(|name| Some(Framework::of_library(&name)?.module)).collect()
    };
    let is_declared = |name: &str| declared.iter().any(|known| known.package.name == name);
    let linked = linked.into_iter().filter(|name| !is_declared(name));
    let linked = linked.map(|name| Dependency { name: name.to_owned(), extras: Vec::new() });
    let mut undeclared = closure(installed, linked.collect());
    undeclared.retain(|found| !is_declared(&found.package.name));
    items.extend(scan(&undeclared));
    items
}

/// The installed distributions that the requirements lead to. The first of a name hides the rest.
fn closure(installed: &[Distribution], mut waiting: Vec<Dependency>) -> Vec<&Distribution> {
    let names = installed.iter().map(|distribution| &distribution.package.name);
    let by_name: HashMap<_, _> =
        names.enumerate().rev().map(|(index, name)| (name, index)).collect();
    let mut followed = BTreeSet::new();
    let mut reached = BTreeSet::new();
    while let Some(requirement) = waiting.pop() {
        if let Some(&index) = by_name.get(&requirement.name)
            && followed.insert((index, requirement.extras.clone()))
        {
            reached.insert(index);
            waiting.extend(installed[index].dependencies(&requirement.extras));
        }
    }
    reached.into_iter().map(|index| &installed[index]).collect()
}
