//! `pylock.toml`: <https://packaging.python.org/en/latest/specifications/pylock-toml/>.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::{ExtraName, MarkerEnvironment, PackageName};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use crate::dependency::Dependency;
use crate::error::Result;
use crate::file::{File, Position};
use crate::location;
use crate::manifest::{Locked, Manifest, Role, SkipReason, Wheel};
use crate::marker::Markers;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Lock {
    lock_version: Spanned<String>,
    requires_python: Option<Spanned<String>>,
    #[serde(default)]
    environments: Vec<Spanned<String>>,
    #[serde(default)]
    extras: Vec<ExtraName>,
    #[serde(default)]
    default_groups: Vec<ExtraName>,
    #[serde(default)]
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: Spanned<PackageName>,
    version: Option<Spanned<String>>,
    marker: Option<Spanned<String>>,
    index: Option<Spanned<String>>,
    #[serde(default)]
    dependencies: Vec<Reference>,
    #[serde(default)]
    wheels: Vec<Download>,
    archive: Option<Download>,
    vcs: Option<IgnoredAny>,
    directory: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Reference {
    name: Option<PackageName>,
}

#[derive(Deserialize)]
struct Download {
    name: Option<String>,
    url: Option<Spanned<String>>,
    path: Option<Spanned<String>>,
    size: Option<u64>,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl Download {
    fn wheel(&self, package: Position) -> Result<Wheel> {
        let place = self.path.as_ref().or(self.url.as_ref());
        let place = place.ok_or_else(|| package.error("a file has neither `url` nor `path`"))?;
        let url = location::url(place.get_ref(), package.file.at(place))?;
        Ok(Wheel {
            name: self.name.clone().unwrap_or_else(|| location::file_name(&url)),
            url: url.into(),
            sha256: self.hashes.get("sha256").map(|digest| digest.to_lowercase()),
            size: self.size,
        })
    }
}

pub fn read(
    file: &File,
    environment: &MarkerEnvironment,
    extras: &[ExtraName],
    manifest: &mut Manifest,
) -> Result<()> {
    let lock: Lock = file.toml()?;
    if lock.lock_version.get_ref().split('.').next() != Some("1") {
        return Err(file.at(&lock.lock_version).error("cuready reads only `lock-version` 1"));
    }
    let python = lock.requires_python.as_ref();
    let allows_python =
        super::check_platform(python, &lock.environments, environment, file, manifest)?;
    let markers = Markers { environment, extras, groups: &lock.default_groups };
    let mut chosen = BTreeMap::new();
    for package in &lock.packages {
        if let Some(marker) = &package.marker
            && !markers.hold(Some(marker.get_ref()), file.at(marker))?
        {
            continue;
        }
        let name = package.name.get_ref();
        if name.as_ref().is_empty() {
            return Err(file.at(&package.name).error("the package's name is empty"));
        }
        if chosen.insert(name, package).is_some() && allows_python {
            let cause = format!("`{name}` is locked twice for this platform");
            return Err(file.at(&package.name).error(cause));
        }
    }
    let mut with_wheels = Vec::new();
    for package in chosen.into_values() {
        match locked(package, file)? {
            Ok(locked) => {
                with_wheels.push((package, locked.wheels[0].url.clone()));
                manifest.locked.push(locked);
            }
            Err(reason) => manifest.skip(package.name.get_ref().as_ref(), reason),
        }
    }
    let references = with_wheels.iter().flat_map(|(package, _)| &package.dependencies);
    let depended_on: BTreeSet<_> = references.filter_map(|other| other.name.as_ref()).collect();
    for (package, url) in with_wheels {
        if !depended_on.contains(package.name.get_ref()) {
            let mut dependency = Dependency::named(package.name.get_ref().clone());
            if package.archive.is_some() {
                dependency.relocate(url);
            }
            dependency.add(Role::Requirement, file.at(&package.name), manifest)?;
        }
    }
    manifest.extras = lock.extras;
    super::finish(manifest);
    Ok(())
}

/// The package with its wheels, or why it has none.
fn locked(package: &Package, file: &File) -> Result<std::result::Result<Locked, SkipReason>> {
    let position = file.at(&package.name);
    let downloads = package.wheels.iter().chain(&package.archive);
    let mut wheels = downloads.map(|file| file.wheel(position)).collect::<Result<Vec<_>>>()?;
    wheels.retain(|wheel| wheel.name.ends_with(".whl"));
    let Some(first) = wheels.first() else {
        return Ok(Err(match package {
            Package { vcs: Some(_), .. } => SkipReason::Repository,
            Package { directory: Some(_), .. } => SkipReason::Folder,
            Package { archive: Some(_), .. } => SkipReason::SourceArchive,
            _ => SkipReason::NoWheel,
        }));
    };
    let version = match &package.version {
        Some(version) => file.parse(version, "a version")?,
        None => position.parse(first.name.split('-').nth(1).unwrap_or_default(), "a version")?,
    };
    let index = package.index.as_ref().map(|url| location::url(url.get_ref(), file.at(url)));
    let index = index.transpose()?.map(String::from);
    Ok(Ok(Locked { name: package.name.get_ref().clone(), version, index, wheels }))
}
