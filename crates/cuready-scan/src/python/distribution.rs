//! One installed distribution: its name, its requirements and its files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cuready_model::inventory::{Metadata, Package};
use rayon::prelude::*;

use super::editable::Editable;
use super::files::{ModuleFolder, entries, is_extension_module, is_source, read_text, resolve};
use super::metadata::{egg_requirements_in, installer_in, metadata_item, requirements_in};
use super::record::{Record, row_path};
use super::requirement::Dependency;
use crate::fault::Fault;
use crate::item::{self, Item, Kind};
use crate::{Progress, folder};
use cuready_model::path::{innermost_name, path_text};
use cuready_model::target::normalised_name;

/// The distribution whose metadata is in `folder`, such as `torch-2.9.1.dist-info`.
pub fn package_at(folder: &str) -> Arc<Package> {
    let stem = innermost_name(folder).rsplit_once('.').map_or(folder, |(stem, _)| stem);
    let split = stem
        .match_indices('-')
        .find(|(at, _)| stem[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
    let (name, rest) = stem.split_at(split.map_or(stem.len(), |(at, _)| at));
    let version = rest.split('-').nth(1).map(str::to_owned);
    Arc::new(Package { location: folder.to_owned(), name: normalised_name(name), version })
}

pub struct Distribution {
    pub package: Arc<Package>,
    /// The `.dist-info` or `.egg-info` folder, or an egg's `EGG-INFO`.
    metadata: PathBuf,
    /// The folder that it is installed in.
    site: Arc<ModuleFolder>,
    layout: Layout,
    requirements: OnceLock<Vec<String>>,
}

enum Layout {
    /// Its files are beside its metadata, or its metadata says where they are.
    Usual,
    /// `setup.py install` has put all of it in this folder or zip.
    Egg(PathBuf),
    /// `setup.py develop` has left it in this source folder.
    EggLink(PathBuf),
}

impl Distribution {
    /// The distributions in one folder of the search path.
    pub fn list(folder: &Path) -> Vec<Self> {
        let site = Arc::new(ModuleFolder::list(folder));
        site.entries.iter().filter_map(|path| Self::at(path.clone(), &site)).collect()
    }

    fn at(path: PathBuf, site: &Arc<ModuleFolder>) -> Option<Self> {
        let package = || package_at(&path_text(&path));
        let (package, metadata, layout) = match path.extension()?.to_str()? {
            "dist-info" | "egg-info" => (package(), path, Layout::Usual),
            "egg" => (package(), path.join("EGG-INFO"), Layout::Egg(path)),
            "egg-link" => {
                let source = resolve(&site.path, read_text(&path)?.lines().next()?.trim());
                let package = package();
                let is_its_metadata = |entry: &PathBuf| {
                    entry.extension().is_some_and(|ending| ending == "egg-info")
                        && package_at(&path_text(entry)).name == package.name
                };
                let metadata = entries(&source).into_iter().find(is_its_metadata).unwrap_or(path);
                (package, metadata, Layout::EggLink(source))
            }
            _ => return None,
        };
        let mut distribution = Self {
            package,
            metadata,
            site: Arc::clone(site),
            layout,
            requirements: OnceLock::new(),
        };
        if distribution.package.version.is_none() {
            // Metadata in a source folder has no version in its name.
            let text = distribution.text("PKG-INFO").unwrap_or_default();
            let version = text.lines().find_map(|line| line.strip_prefix("Version:"));
            Arc::make_mut(&mut distribution.package).version =
                version.map(|text| text.trim().to_owned());
        }
        Some(distribution)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        read_text(&self.metadata.join(name))
    }

    /// Its `Requires-Dist` lines, which are read once.
    fn requirements(&self) -> &[String] {
        self.requirements.get_or_init(|| {
            let headers = self.text("METADATA").or_else(|| self.text("PKG-INFO"));
            match requirements_in(&headers.unwrap_or_default()) {
                none if none.is_empty() => {
                    egg_requirements_in(&self.text("requires.txt").unwrap_or_default())
                }
                requirements => requirements,
            }
        })
    }

    /// What the distribution requires when it is installed with these extras.
    pub fn dependencies(&self, extras: &[String]) -> Vec<Dependency> {
        let lines = self.requirements().iter();
        lines.filter_map(|line| Dependency::of_requirement(line, extras)).collect()
    }

    /// The item that files this distribution's requirements and installer under `location`.
    pub fn metadata_item(&self, location: &str) -> Item {
        let installer = self.text("INSTALLER").and_then(|text| installer_in(&text));
        metadata_item(location, Metadata { requirements: self.requirements().to_vec(), installer })
    }

    /// The paths in its `RECORD`, if it has one.
    fn recorded(&self) -> Option<Vec<String>> {
        Some(self.text("RECORD")?.lines().filter_map(row_path).collect())
    }

    /// The names under which it is imported, if it declares them.
    fn declared_modules(&self) -> Option<Vec<String>> {
        Some(self.text("top_level.txt")?.split_whitespace().map(str::to_owned).collect())
    }

    /// The declared names, or else the usual one.
    fn modules(&self) -> Vec<String> {
        self.declared_modules().unwrap_or_else(|| vec![self.package.name.replace('-', "_")])
    }

    /// Its files and folders where it is installed, which for an editable install are few.
    fn installed_paths(&self) -> Vec<PathBuf> {
        match (&self.layout, self.recorded()) {
            (Layout::Egg(egg), _) => vec![egg.clone()],
            (Layout::EggLink(_), _) => Vec::new(),
            (_, Some(paths)) => paths.iter().map(|path| resolve(&self.site.path, path)).collect(),
            (_, None) => self.site.modules_named(&self.modules()),
        }
    }

    /// Whether `import name` would load its files.
    pub fn provides(&self, name: &str) -> bool {
        let is_module = |path: &str| path.split(['/', '.']).next() == Some(name);
        if let Some(editable) = self.editable() {
            let is_named = |path: &PathBuf| is_module(innermost_name(&path_text(path)));
            return self.modules().iter().any(|module| module == name)
                || editable.paths().iter().any(is_named);
        }
        self.recorded().unwrap_or_else(|| self.modules()).iter().any(|path| is_module(path))
    }

    /// `None` unless it was installed with `pip install -e` or the like.
    pub fn editable(&self) -> Option<Editable> {
        let source = match &self.layout {
            Layout::EggLink(source) => source.clone(),
            _ => Editable::source_in(&self.text("direct_url.json")?)?,
        };
        let recorded = self.recorded().unwrap_or_default();
        let at_top = recorded.iter().filter(|path| !path.contains('/'));
        Some(Editable {
            source,
            hooks: at_top.map(|name| self.site.path.join(name)).collect(),
            modules: self.declared_modules(),
            name: self.package.name.clone(),
        })
    }

    /// Whether its code is not where its metadata says, given its `installed_paths`.
    fn is_lost(&self, paths: &[PathBuf]) -> bool {
        let mut compiled = paths.iter().filter(|path| is_extension_module(path)).peekable();
        match self.text("RECORD") {
            Some(_) => compiled.peek().is_some() && !compiled.any(|path| path.exists()),
            // A distribution without modules may exist only to pull in others.
            None => {
                paths.is_empty() && !self.modules().is_empty() && self.dependencies(&[]).is_empty()
            }
        }
    }

    /// `is_target` is false for one that is only required by the target.
    pub fn scan(&self, is_target: bool, progress: &Progress) -> Vec<Item> {
        let (mut paths, mut package) = (self.installed_paths(), Arc::clone(&self.package));
        paths.retain(|path| !is_source(path));
        let mut items = Vec::new();
        match self.editable() {
            Some(editable) if editable.source.exists() => {
                paths.extend(editable.paths());
                package = editable.relocated(&package);
            }
            Some(editable) => {
                let source = editable.source.display();
                let why = format!("it is an editable install of {source}, which does not exist");
                items.push(Item::problem(&package.location, Fault::new(why)));
            }
            None if is_target && self.is_lost(&paths) => {
                let lost = Kind::Unrecognised("the metadata of a package whose code was not found");
                items.push(Item::new(&package.location, lost));
            }
            None => {}
        }
        items.extend(scan_paths(paths, &package, progress));
        items
            .push(Item::new(&package.location, Kind::Record(Record::naming(Arc::clone(&package)))));
        items.push(self.metadata_item(&package.location));
        item::claim(&mut items, &package);
        items
    }
}

/// Scans files and folders that all belong to one package.
pub fn scan_paths(paths: Vec<PathBuf>, package: &Arc<Package>, progress: &Progress) -> Vec<Item> {
    paths
        .into_par_iter()
        .with_max_len(1)
        .flat_map_iter(|path| match path.metadata() {
            Ok(metadata) if metadata.is_dir() => {
                folder::scan(&path, Some(Arc::clone(package)), progress)
            }
            Ok(metadata) if !metadata.is_file() => Vec::new(),
            // Slim images delete tests and byte code that the record still lists.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            _ => folder::scan_file(&path, progress),
        })
        .filter(|item| !matches!(item.kind, Kind::Record(_) | Kind::Metadata(_)))
        .map(|item| Item { package: Some(Arc::clone(package)), ..item })
        .collect()
}
