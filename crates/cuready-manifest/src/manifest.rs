//! What a file asks for, as plain data.

use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;

use pep508_rs::pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{ExtraName, PackageName, Requirement};

use crate::format::Format;

/// What one file, with those that it includes, asks for on one platform.
///
/// Requirements whose markers do not hold are left out, and the rest have no marker. Every URL is
/// absolute, and **may hold credentials**. Only [`Skipped`] is safe to print as it is.
#[derive(Clone, Debug, Default)]
pub struct Manifest {
    /// The format that the file was read in.
    pub format: Format,
    /// Each has versions or the URL of a wheel. For `uv.lock` they are what the project itself asks
    /// for, and for `pylock.toml` the bare names of the packages that no other depends on.
    pub requirements: Vec<Requirement>,
    /// Limits on packages that something else asks for.
    pub constraints: Vec<Requirement>,
    /// Requirements that replace every other on the same package.
    pub overrides: Vec<Requirement>,
    /// The packages that a lock file would install from wheels, sorted by name.
    pub locked: Vec<Locked>,
    /// Where the packages come from.
    pub indexes: Indexes,
    /// The Pythons that the file allows. For conda, it is the `python` among the specs.
    pub requires_python: Option<VersionSpecifiers>,
    /// Conda's part of an `environment.yml`. The other fields hold its `pip:` list.
    pub conda: Option<Conda>,
    /// What the file asks for and is not passed on.
    pub skipped: Vec<Skipped>,
    /// All the extras that the file defines, whether chosen or not, sorted.
    pub extras: Vec<ExtraName>,
}

/// One package of a lock file.
#[derive(Clone, Debug, PartialEq)]
pub struct Locked {
    /// Its normalised name.
    pub name: PackageName,
    /// Its version, with any local part such as `+cu128`.
    pub version: Version,
    /// The URL of the index that it was locked from, if the file says.
    pub index: Option<String>,
    /// Its wheels for all platforms. There is at least one.
    pub wheels: Vec<Wheel>,
}

/// One file of a locked package.
#[derive(Clone, Debug, PartialEq)]
pub struct Wheel {
    /// The file's name, which holds its tags.
    pub name: String,
    /// A `file:` URL, if it is on disk.
    pub url: String,
    /// In lower-case hexadecimal.
    pub sha256: Option<String>,
    /// In bytes.
    pub size: Option<u64>,
}

/// The indexes that a file names, as URLs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Indexes {
    /// The index that takes the place of PyPI.
    pub default: Option<String>,
    /// The indexes that are asked before the default one, in order.
    pub extra: Vec<String>,
    /// Pages and folders that list files directly.
    pub find_links: Vec<String>,
    /// Whether only `find_links` and `pins` may be used.
    pub no_index: bool,
    /// Hosts whose certificates are not checked.
    pub trusted_hosts: Vec<String>,
    /// Whether pre-releases may be chosen for any package.
    pub allows_previews: bool,
    /// The rule of the tool that the file was written for.
    pub strategy: Strategy,
    /// Packages that come from one index only.
    pub pins: Vec<Pin>,
}

impl Indexes {
    /// Takes in those of a later file, whose default index and strategy outrank these.
    pub fn add(&mut self, later: &Self) {
        let Self {
            default,
            extra,
            find_links,
            no_index,
            trusted_hosts,
            allows_previews,
            strategy,
            pins,
        } = later.clone();
        self.default = default.or(self.default.take());
        self.strategy = if extra.is_empty() { self.strategy } else { strategy };
        self.no_index |= no_index;
        self.allows_previews |= allows_previews;
        self.extra.extend(extra);
        self.find_links.extend(find_links);
        self.trusted_hosts.extend(trusted_hosts);
        self.pins.extend(pins);
    }
}

/// Which indexes count, where several have a package.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Strategy {
    /// The first that has it at all: uv's default, `first-index`.
    FirstIndex,
    /// The first that has a release of those that are wanted: uv's `unsafe-first-match`.
    FirstMatch,
    /// All of them, as in pip: uv's `unsafe-best-match`.
    #[default]
    BestMatch,
}

/// A package that comes from one index only.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Pin {
    /// Its normalised name.
    pub package: PackageName,
    /// The index's URL.
    pub index: String,
    /// Whether the index lists files directly, as a `--find-links` does.
    pub is_flat: bool,
}

/// What an `environment.yml` asks of conda. No entry starts with `-`, so none reads as an option.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conda {
    /// As written and in order, with any `nodefaults`.
    pub channels: Vec<String>,
    /// As written, such as `pytorch::pytorch=2.1`.
    pub specs: Vec<String>,
}

/// A requirement that is not passed on.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Skipped {
    /// The requirement, without credentials.
    pub text: String,
    /// Why.
    pub reason: SkipReason,
}

/// Why a requirement is not passed on. It prints as a clause: "it is ...".
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum SkipReason {
    /// A project in a folder, editable or not.
    Folder,
    /// A project in Git or another version control system.
    Repository,
    /// An sdist or another archive of source code.
    SourceArchive,
    /// The path of a wheel that is not there, as `pip freeze` writes in a conda environment.
    MissingWheel,
    /// A locked package without wheels.
    NoWheel,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Folder => "it is a project in a folder, which would have to be built",
            Self::Repository => "it is source code in a repository, which would have to be built",
            Self::SourceArchive => "it is an archive of source code, which would have to be built",
            Self::MissingWheel => "it is a wheel that is not on this machine",
            Self::NoWheel => "it is locked without a wheel, so it would have to be built",
        })
    }
}

/// The list of a [`Manifest`] that a requirement belongs in.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(crate) enum Role {
    Requirement,
    Constraint,
    Override,
}

impl Manifest {
    pub(crate) fn list(&mut self, role: Role) -> &mut Vec<Requirement> {
        match role {
            Role::Requirement => &mut self.requirements,
            Role::Constraint => &mut self.constraints,
            Role::Override => &mut self.overrides,
        }
    }

    pub(crate) fn skip(&mut self, text: &str, reason: SkipReason) {
        self.skipped.push(Skipped { text: crate::redact::printable(text), reason });
    }

    pub(crate) fn remove_repeats(&mut self) {
        keep_first(&mut self.requirements);
        keep_first(&mut self.constraints);
        keep_first(&mut self.overrides);
        keep_first(&mut self.skipped);
        keep_first(&mut self.indexes.extra);
        keep_first(&mut self.indexes.find_links);
        keep_first(&mut self.indexes.trusted_hosts);
        keep_first(&mut self.indexes.pins);
        self.extras.sort();
        self.extras.dedup();
    }
}

fn keep_first<T: Clone + Eq + Hash>(items: &mut Vec<T>) {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
}
