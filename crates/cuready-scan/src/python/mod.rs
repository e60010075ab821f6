//! Installed Python packages, read from their metadata and never imported.

mod distribution;
mod record;
mod search_path;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::OnceLock;

use rayon::prelude::*;

pub use self::distribution::read_requirements;
use self::distribution::{Distribution, Requirement, normalise};
pub use self::record::{Record, row_path};
pub use self::search_path::ask_python;
use crate::fault::{Fault, Result};
use crate::item::Item;
use crate::{Package, Progress, folder};

/// The folders in which packages are looked up by name. By default they are those of the active
/// Python environment, found when first needed.
#[derive(Debug, Default)]
pub struct Environment {
    folders: OnceLock<Vec<PathBuf>>,
    fallback: Vec<PathBuf>,
}

impl Environment {
    /// An environment of just these folders.
    pub fn of(folders: Vec<PathBuf>) -> Self {
        Self { folders: folders.into(), fallback: Vec::new() }
    }

    /// The active environment, and after it these folders.
    pub fn active_or(fallback: Vec<PathBuf>) -> Self {
        Self { folders: OnceLock::new(), fallback }
    }

    /// The folders, if a package has been looked up in them.
    pub fn consulted(&self) -> Vec<String> {
        let folders = self.folders.get().into_iter().flatten();
        folders.map(|folder| folder.to_string_lossy().into_owned()).collect()
    }

    /// The folders, in the order that Python searches them.
    pub fn folders(&self) -> &[PathBuf] {
        self.folders.get_or_init(|| search_path::active(&self.fallback))
    }

    /// Scans the package that `target` names, by distribution or by import, and what it requires.
    pub(crate) fn scan(&self, target: &str, progress: &Progress) -> Result<Vec<Item>> {
        let Some(wanted) = Requirement::from_target(target) else {
            return Err(Fault::new("no such file or folder"));
        };
        let installed: Vec<_> =
            self.folders().iter().flat_map(|folder| Distribution::list(folder)).collect();
        let import_name = target.split('[').next().unwrap_or(target);
        let import_folder =
            self.folders().iter().map(|folder| folder.join(import_name)).find(|path| path.is_dir());

        let mut roots = vec![wanted.name.clone()];
        if !installed.iter().any(|distribution| distribution.package.name == wanted.name) {
            let providers =
                installed.par_iter().filter(|distribution| distribution.provides(import_name));
            roots = providers.map(|distribution| distribution.package.name.clone()).collect();
        }
        if roots.is_empty() {
            let path = import_folder.ok_or_else(|| self.not_found())?;
            return Ok(folder::scan(&path, Some(Package::at(&path.to_string_lossy())), progress));
        }
        let roots = roots
            .into_iter()
            .map(|name| Requirement { name, extras: wanted.extras.clone() })
            .collect();
        Ok(closure(&installed, roots)
            .into_par_iter()
            .with_max_len(1)
            .flat_map_iter(|it| it.scan(progress))
            .collect())
    }

    fn not_found(&self) -> Fault {
        let folders: Vec<_> =
            self.folders().iter().map(|folder| folder.to_string_lossy()).collect();
        Fault::new(match folders.is_empty() {
            true => "no such file or folder, and no Python environment is active".to_owned(),
            false => format!(
                "no such file or folder, and no package of that name in {}",
                folders.join(", ")
            ),
        })
    }
}

/// The installed distributions that the requirements lead to. The first of a name hides the rest.
fn closure(installed: &[Distribution], mut waiting: Vec<Requirement>) -> Vec<&Distribution> {
    let mut followed = BTreeSet::new();
    let mut reached = BTreeSet::new();
    while let Some(requirement) = waiting.pop() {
        let name = normalise(&requirement.name);
        if let Some(index) =
            installed.iter().position(|distribution| distribution.package.name == name)
            && followed.insert((index, requirement.extras.clone()))
        {
            reached.insert(index);
            waiting.extend(installed[index].requirements(&requirement.extras));
        }
    }
    reached.into_iter().map(|index| &installed[index]).collect()
}
