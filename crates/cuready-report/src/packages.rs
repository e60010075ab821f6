//! Sets of packages, and changes to an environment's.

use cuready_diagnose::program::Verdict;
use cuready_finding::{Action, Fix, Version};
use cuready_model::target::split_name;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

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

impl Package {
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
