//! Sets of packages, and changes to an environment's.

use cuready_diagnose::find::JudgedSet;
use cuready_diagnose::program::Verdict;
use cuready_finding::{Action, Fix, Version};
use cuready_index::Index;
use cuready_model::target::split_name;
use cuready_resolve::{Set, Source, conda};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::by_gpu;

/// One package of a set.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SetPackage")]
pub struct Package {
    /// Its normalised name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The index or the conda channel that it comes from; null if the installer's usual indexes have it.
    pub index: Option<String>,
    /// Its own verdict, by GPU, if it was looked at and holds GPU code.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub verdicts: IndexMap<String, Verdict>,
}

/// A change to one package of an environment.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "PackageChange")]
pub struct Change {
    /// Its normalised name.
    pub name: String,
    /// The version that is installed; null if none is.
    pub from: Option<String>,
    /// The version to install; null to remove it. `9.*` and `*` leave the choice to the installer.
    pub to: Option<String>,
}

/// What `fix --apply` did.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Applied {
    /// It made the changes, and matters are better.
    Kept,
    /// The install failed or did not help, and was undone.
    Restored,
    /// It changed nothing.
    Nothing,
}

fn verdicts(judged: &JudgedSet, name: &str) -> IndexMap<String, Verdict> {
    judged.members.get(name).map(|own| by_gpu(own.verdicts.clone())).unwrap_or_default()
}

impl Package {
    /// The packages that installing the set brings.
    pub fn all_of(set: &Set, index: &Index) -> Vec<Self> {
        let usual = index.named_sources(index.installer()).index;
        let new =
            set.packages.iter().filter(|package| !matches!(package.source, Source::Installed));
        new.map(|package| Self {
            name: package.name.clone(),
            version: package.version.to_string(),
            index: package.index.clone().or(usual.clone()),
            verdicts: verdicts(&set.judged, &package.name),
        })
        .collect()
    }

    pub fn all_of_conda(set: &conda::Set) -> Vec<Self> {
        let of_package = |package: &cuready_conda::CondaPackage| Self {
            name: package.name.clone(),
            version: package.version.clone(),
            index: Some(conda::channel_of(package)),
            verdicts: verdicts(&set.judged, &package.project()),
        };
        set.packages.iter().map(of_package).collect()
    }

    /// The packages that a fix installs in exact versions.
    pub fn all_in(fix: &Fix) -> Vec<Self> {
        let Action::Install(install) = &fix.action else { return Vec::new() };
        let of_requirement = |requirement: &cuready_finding::Requirement| {
            let Some(Version::Exactly(version)) = requirement.version.clone() else { return None };
            let name = split_name(&requirement.name).0.to_owned();
            Some(Self { name, version, index: install.index.clone(), verdicts: IndexMap::new() })
        };
        install.packages.iter().filter_map(of_requirement).collect()
    }
}

impl From<&cuready_resolve::Change> for Change {
    fn from(change: &cuready_resolve::Change) -> Self {
        let cuready_resolve::Change { name, from, to } = change.clone();
        Self { name, from, to }
    }
}
