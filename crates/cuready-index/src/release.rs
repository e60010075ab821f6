//! A project's releases, and the wheel that would be installed of each.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::pep440_rs::{Operator, Version, VersionSpecifiers};
use pep508_rs::{PackageName, Requirement, VersionOrUrl};

use crate::page::Link;
use crate::platform::{Platform, WheelName};
use crate::{Result, fail};

/// A name with its extras and its versions: `torch`, `jax[cuda12]==0.6.2`, `xgboost<3`.
#[derive(Clone)]
pub struct Wanted(pub(crate) Requirement);

/// One version of a project.
#[derive(Clone)]
pub struct Release {
    /// Its version.
    pub version: Version,
    pub(crate) wheel: Option<Link>,
    /// The Python and platform tags of its wheels, if none suits.
    pub(crate) other_tags: BTreeSet<String>,
}

impl Wanted {
    /// Reads a requirement that names no address.
    pub fn parse(text: &str) -> Result<Self> {
        match cuready_manifest::parse_requirement(text) {
            Some(requirement)
                if !matches!(requirement.version_or_url, Some(VersionOrUrl::Url(_))) =>
            {
                Ok(Self(requirement))
            }
            _ => fail!("expected a package's name, perhaps with versions, as in torch==2.9.1"),
        }
    }

    /// The package of a requirement, with its extras and its versions but without any address.
    pub fn of(mut requirement: Requirement) -> Self {
        requirement.version_or_url.take_if(|wanted| matches!(wanted, VersionOrUrl::Url(_)));
        Self(requirement)
    }

    /// The requirement.
    pub fn requirement(&self) -> &Requirement {
        &self.0
    }

    /// The normalised name.
    pub fn name(&self) -> &str {
        self.0.name.as_ref()
    }

    /// The normalised name with the extras, as in `jax[cuda12]`.
    pub fn name_with_extras(&self) -> String {
        let extras: Vec<_> = self.0.extras.iter().map(ToString::to_string).collect();
        let extras =
            if extras.is_empty() { String::new() } else { format!("[{}]", extras.join(",")) };
        format!("{}{extras}", self.name())
    }

    /// The versions that it allows.
    pub fn versions(&self) -> VersionSpecifiers {
        match &self.0.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(versions)) => versions.clone(),
            _ => VersionSpecifiers::empty(),
        }
    }

    /// Whether it names one exact version. Only then may a yanked release be taken (PEP 592).
    pub fn is_pinned(&self) -> bool {
        self.versions()
            .iter()
            .any(|specifier| matches!(specifier.operator(), Operator::Equal | Operator::ExactEqual))
    }
}

impl Release {
    /// The file name of the wheel for the platform, if there is one.
    pub fn wheel(&self) -> Option<&str> {
        self.wheel.as_ref().map(|wheel| &*wheel.name)
    }

    /// The reason, which can be empty, if that wheel is yanked.
    pub fn yanked(&self) -> Option<&str> {
        self.wheel.as_ref()?.yanked.as_deref()
    }

    /// That wheel's index without credentials, if the installer would not look there by itself.
    pub fn index(&self) -> Option<&str> {
        self.wheel.as_ref()?.index.as_deref()
    }

    /// What a scan would download at most, if the index says.
    pub(crate) fn cost(&self) -> Option<u64> {
        let wheel = self.wheel.as_ref()?;
        if wheel.is_local || wheel.cached().is_some() { Some(0) } else { wheel.size }
    }

    /// Whether it has no wheel for any Python or system.
    pub fn is_source_only(&self) -> bool {
        self.wheel.is_none() && self.other_tags.is_empty()
    }

    /// Its wheel's address without credentials, and with its SHA-256 if that is known.
    pub fn address(&self) -> Option<String> {
        let wheel = self.wheel.as_ref()?;
        let hash = wheel.sha256().map(|hash| format!("#sha256={hash}"));
        Some(cuready_http::address::shown(&wheel.url) + &hash.unwrap_or_default())
    }
}

/// The version in the name of a source archive.
fn source_version(name: &str) -> Option<Version> {
    let stem =
        [".tar.gz", ".zip", ".tar.bz2"].iter().find_map(|ending| name.strip_suffix(ending))?;
    stem.rsplit_once('-')?.1.parse().ok()
}

/// The releases that the requirement allows, newest first. As for pip, previews count only where
/// it names one, or nothing else can be installed.
pub fn releases(links: &[Link], wanted: &Wanted, platform: &Platform) -> Vec<Release> {
    let (allowed, mut all) = (wanted.versions(), BTreeMap::new());
    for link in links {
        let is_own = |wheel: &WheelName| {
            PackageName::new(wheel.project.into()).is_ok_and(|name| name == wanted.0.name)
        };
        let wheel = WheelName::parse(&link.name).filter(is_own);
        let version = wheel
            .as_ref()
            .map(|wheel| wheel.version.clone())
            .or_else(|| source_version(&link.name));
        let Some(version) = version.filter(|version| allowed.contains(version)) else { continue };
        let (best, release) = all.entry(version.clone()).or_insert_with(|| {
            (None, Release { version, wheel: None, other_tags: BTreeSet::new() })
        });
        let Some(wheel) = wheel else { continue };
        let rank =
            platform.rank(&wheel).filter(|_| platform.satisfies(link.requires_python.as_deref()));
        let rank = rank.map(|rank| (link.yanked.is_none(), rank));
        if rank.is_none() {
            release.other_tags.insert(format!(
                "{}-{}",
                wheel.tags[0],
                wheel.tags[2].split('.').next().unwrap_or_default()
            ));
        } else if rank > *best {
            (*best, release.wheel) = (rank, Some(link.clone()));
        }
    }
    let mut releases: Vec<_> = all.into_values().rev().map(|entry| entry.1).collect();
    let is_final = |release: &Release| !release.version.any_prerelease();
    if !allowed.iter().any(|specifier| specifier.any_prerelease())
        && releases.iter().any(|release| is_final(release) && release.wheel.is_some())
    {
        releases.retain(is_final);
    }
    releases
}
