//! The parts of `uv.lock` that are read, under uv's own names.

use std::collections::BTreeMap;

use pep508_rs::{ExtraName, PackageName};
use serde::Deserialize;
use toml::Spanned;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Lock {
    pub version: Spanned<u32>,
    pub requires_python: Option<Spanned<String>>,
    #[serde(default)]
    pub supported_markers: Vec<Spanned<String>>,
    #[serde(default)]
    pub conflicts: Vec<Vec<Conflict>>,
    #[serde(default)]
    pub options: Options,
    #[serde(default)]
    pub manifest: Workspace,
    #[serde(default, alias = "distribution")]
    pub package: Vec<Package>,
}

/// One of a set of extras, groups or whole members, of which only one can be installed.
#[derive(Deserialize)]
pub struct Conflict {
    pub package: Spanned<PackageName>,
    pub extra: Option<ExtraName>,
    pub group: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Options {
    pub prerelease_mode: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workspace {
    /// Empty if the project is the only one.
    pub members: Vec<PackageName>,
    pub constraints: Vec<Requirement>,
    pub overrides: Vec<Requirement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Package {
    pub name: Spanned<PackageName>,
    pub version: Option<Spanned<String>>,
    pub source: Source,
    #[serde(default)]
    pub dependencies: Vec<Edge>,
    #[serde(default)]
    pub optional_dependencies: BTreeMap<ExtraName, Vec<Edge>>,
    #[serde(default)]
    pub wheels: Vec<Wheel>,
    #[serde(default)]
    pub metadata: Metadata,
}

/// One of its fields is set.
#[derive(Deserialize, PartialEq)]
pub struct Source {
    pub registry: Option<String>,
    pub git: Option<String>,
    #[serde(alias = "path")]
    pub url: Option<String>,
    #[serde(alias = "editable", alias = "virtual")]
    pub directory: Option<String>,
}

/// A dependency on another locked package. It has a version and a source only where several
/// packages have its name.
#[derive(Deserialize)]
pub struct Edge {
    pub name: Spanned<PackageName>,
    pub version: Option<String>,
    pub source: Option<Source>,
    pub marker: Option<String>,
    #[serde(default)]
    pub extra: Vec<ExtraName>,
}

#[derive(Deserialize)]
pub struct Wheel {
    pub url: Option<Spanned<String>>,
    /// It starts at the package's registry, which is then a folder.
    pub path: Option<String>,
    pub hash: Option<String>,
    pub size: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Metadata {
    pub requires_dist: Vec<Requirement>,
    pub provides_extras: Vec<ExtraName>,
}

/// A requirement as the project wrote it.
#[derive(Deserialize)]
pub struct Requirement {
    pub name: Spanned<PackageName>,
    #[serde(default)]
    pub extras: Vec<ExtraName>,
    pub marker: Option<String>,
    pub specifier: Option<String>,
    pub git: Option<String>,
    #[serde(alias = "path")]
    pub url: Option<String>,
    #[serde(alias = "editable", alias = "virtual")]
    pub directory: Option<String>,
}
