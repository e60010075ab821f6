//! What uv is asked.

use std::collections::{BTreeMap, BTreeSet};

use cuready_index::Wanted;
use cuready_manifest::Manifest;
use pep508_rs::pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{Requirement, VersionOrUrl};

/// The packages that are wanted, and the limits on them. It has no `Debug`, because an address can
/// hold a password. Packages go by their normalised names.
#[derive(Clone, Default, PartialEq)]
pub struct Request {
    /// What the user asks for.
    pub requirements: Vec<Requirement>,
    /// Limits on packages that something else asks for, in the form of requirements.
    pub constraints: Vec<String>,
    /// Requirements that replace every other on the same package.
    pub overrides: Vec<String>,
    /// The versions to keep where they will do, in place of the newest.
    pub preferred: BTreeMap<String, Version>,
    /// The packages that come from one index only, with its address.
    pub indexes: BTreeMap<String, String>,
    /// The packages that must be builds with CUDA. A file may well ask for one for the CPU.
    pub for_gpu: BTreeSet<String>,
}

impl Request {
    /// Asks for packages that the user has named.
    pub fn named(packages: &[Wanted]) -> Self {
        Self {
            requirements: packages.iter().map(|wanted| wanted.requirement().clone()).collect(),
            for_gpu: packages.iter().map(|wanted| wanted.name().to_owned()).collect(),
            ..Self::default()
        }
    }

    /// Adds what a file asks for. A lock file's versions are kept where they run.
    pub fn add_file(&mut self, file: &Manifest) {
        self.requirements.extend(file.requirements.iter().cloned());
        self.constraints.extend(file.constraints.iter().map(ToString::to_string));
        self.overrides.extend(file.overrides.iter().map(ToString::to_string));
        for locked in &file.locked {
            self.preferred.insert(locked.name.to_string(), locked.version.clone());
            // A version such as 2.9.1+cu126 is on no other index.
            if let Some(index) = locked.index.clone().filter(|_| locked.version.is_local()) {
                self.indexes.insert(locked.name.to_string(), index);
            }
        }
    }

    /// The user's requirements on one package.
    pub(crate) fn on<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Requirement> {
        self.requirements.iter().filter(move |requirement| requirement.name.as_ref() == name)
    }

    /// Whether the user asks for this package itself.
    pub(crate) fn asks_for(&self, name: &str) -> bool {
        self.on(name).next().is_some()
    }

    /// The versions of a package that the user's requirements allow.
    pub(crate) fn allowed(&self, name: &str) -> VersionSpecifiers {
        self.on(name).flat_map(versions).collect()
    }

    /// Limits a package to these versions, such as `<2,!=1.3`.
    pub(crate) fn limit(&mut self, name: &str, versions: &str) {
        self.constraints.push(format!("{name}{versions}"));
    }
}

/// The versions that a requirement allows.
pub fn versions(requirement: &Requirement) -> VersionSpecifiers {
    match &requirement.version_or_url {
        Some(VersionOrUrl::VersionSpecifier(versions)) => versions.clone(),
        _ => VersionSpecifiers::empty(),
    }
}
