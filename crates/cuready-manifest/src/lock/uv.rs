//! `uv.lock`.

use std::collections::BTreeSet;

use pep508_rs::{ExtraName, MarkerEnvironment};

use super::uv_graph::Graph;
use super::uv_schema::{self, Lock, Package, Requirement, Source};
use crate::dependency::Dependency;
use crate::error::Result;
use crate::file::File;
use crate::location;
use crate::manifest::{Locked, Manifest, Role, SkipReason, Wheel};
use crate::marker::Markers;

pub fn read(
    file: &File,
    environment: &MarkerEnvironment,
    extras: &[ExtraName],
    manifest: &mut Manifest,
) -> Result<()> {
    let lock: Lock = file.toml()?;
    if *lock.version.get_ref() != 1 {
        let advice = "export it, and name the result: uv export -o pylock.toml";
        return Err(file
            .at(&lock.version)
            .error(format!("cuready reads only version 1; {advice}")));
    }
    let python = lock.requires_python.as_ref();
    super::check_platform(python, &lock.supported_markers, environment, file, manifest)?;
    let mut graph = Graph::new(&lock, file, environment);
    let members = graph.members();
    if members.is_empty() {
        let advice = "export it, and name the result: uv export -o pylock.toml";
        return Err(file.error(format!("it locks no project of its own; {advice}")));
    }
    for (index, chosen) in graph.install(extras)? {
        let package = &lock.package[index];
        if members.binary_search(&index).is_ok() {
            manifest.extras.extend(package.optional_dependencies.keys().cloned());
            manifest.extras.extend(package.metadata.provides_extras.iter().cloned());
        } else if add_package(package, file, manifest)? {
            continue;
        }
        // No installer is given this package, so its requirements stand in for it.
        if package.metadata.requires_dist.is_empty() {
            let optional =
                chosen.iter().filter_map(|extra| package.optional_dependencies.get(extra));
            for edge in package.dependencies.iter().chain(optional.flatten()) {
                if let Some(target) = graph.follow(edge)? {
                    add_bare_name(&lock.package[target], &edge.extra, file, manifest)?;
                }
            }
        } else {
            let extras = with_included_extras(package, chosen, file, environment)?;
            let markers = Markers::new(environment, &extras);
            add_requirements(
                &package.metadata.requires_dist,
                Role::Requirement,
                markers,
                file,
                manifest,
            )?;
        }
    }
    let markers = Markers::new(environment, extras);
    add_requirements(&lock.manifest.constraints, Role::Constraint, markers, file, manifest)?;
    add_requirements(&lock.manifest.overrides, Role::Override, markers, file, manifest)?;
    manifest.indexes.allows_previews = lock.options.prerelease_mode.as_deref() == Some("allow");
    // The rest name the project itself, for its extras, or a package that was skipped.
    let has_wheels: BTreeSet<_> = manifest.locked.iter().map(|package| &package.name).collect();
    manifest.requirements.retain(|requirement| has_wheels.contains(&requirement.name));
    super::finish(manifest);
    Ok(())
}

/// Adds the package as locked or as skipped, and returns whether it has wheels.
fn add_package(package: &Package, file: &File, manifest: &mut Manifest) -> Result<bool> {
    let (name, position) = (package.name.get_ref(), file.at(&package.name));
    if package.wheels.is_empty() {
        let (reason, place) = match &package.source {
            Source { git: Some(url), .. } => (SkipReason::Repository, Some(url)),
            Source { url: Some(url), .. } => (SkipReason::SourceArchive, Some(url)),
            Source { directory: Some(path), .. } => (SkipReason::Folder, Some(path)),
            _ => (SkipReason::NoWheel, None),
        };
        // The query of a Git URL only names the branch.
        let place = place.and_then(|place| place.split('?').next());
        manifest.skip(&place.map_or(name.to_string(), |place| format!("{name} @ {place}")), reason);
        return Ok(false);
    }
    let version = package.version.as_ref();
    let version = version.ok_or_else(|| position.error(format!("`{name}` has no version")))?;
    let index = package.source.registry.as_ref().map(|index| location::url(index, position));
    manifest.locked.push(Locked {
        name: name.clone(),
        version: file.parse(version, "a version")?,
        index: index.transpose()?.map(String::from),
        wheels: package
            .wheels
            .iter()
            .map(|entry| wheel(entry, package, file))
            .collect::<Result<_>>()?,
    });
    Ok(true)
}

fn wheel(entry: &uv_schema::Wheel, package: &Package, file: &File) -> Result<Wheel> {
    let position = file.at(&package.name);
    let url = match (&entry.url, &entry.path, &package.source) {
        (Some(url), ..) => location::url(url.get_ref(), file.at(url))?,
        (_, Some(path), Source { registry: Some(folder), .. }) => {
            location::url(&location::local_path(folder).join(path).to_string_lossy(), position)?
        }
        (.., Source { url: Some(path), .. }) => location::url(path, position)?,
        _ => return Err(position.error("a wheel of this package has neither `url` nor `path`")),
    };
    let sha256 = entry.hash.as_ref().and_then(|hash| hash.strip_prefix("sha256:"));
    let (name, sha256) = (location::file_name(&url), sha256.map(str::to_lowercase));
    Ok(Wheel { name, url: url.into(), sha256, size: entry.size })
}

/// Adds the extras that the chosen ones include, as `all = ["demo[gpu]"]` includes `gpu`.
fn with_included_extras(
    package: &Package,
    mut chosen: BTreeSet<ExtraName>,
    file: &File,
    environment: &MarkerEnvironment,
) -> Result<Vec<ExtraName>> {
    loop {
        let extras = Vec::from_iter(chosen.iter().cloned());
        for own in package.metadata.requires_dist.iter().filter(|other| other.name == package.name)
        {
            if holds(own, Markers::new(environment, &extras), file)? {
                chosen.extend(own.extras.iter().cloned());
            }
        }
        if chosen.len() == extras.len() {
            return Ok(extras);
        }
    }
}

fn holds(requirement: &Requirement, markers: Markers, file: &File) -> Result<bool> {
    markers.hold(requirement.marker.as_deref(), file.at(&requirement.name))
}

fn is_wheel(place: &str) -> bool {
    place.split(['?', '#']).next().is_some_and(|path| path.ends_with(".whl"))
}

/// Leaves out those for source code, which are skipped as packages of the lock.
fn add_requirements(
    requirements: &[Requirement],
    role: Role,
    markers: Markers,
    file: &File,
    manifest: &mut Manifest,
) -> Result<()> {
    for requirement in requirements {
        let Requirement { name, extras, specifier, git, url, directory, .. } = requirement;
        let is_source =
            git.is_some() || directory.is_some() || !url.as_deref().is_none_or(is_wheel);
        if is_source || !holds(requirement, markers, file)? {
            continue;
        }
        let mut dependency = Dependency::named(name.get_ref().clone());
        dependency.extras.clone_from(extras);
        if let Some(specifier) = specifier {
            dependency.versions = file.at(name).parse(specifier, "a range of versions")?;
        }
        if let Some(url) = url {
            dependency.relocate(url.clone());
        }
        dependency.add(role, file.at(name), manifest)?;
    }
    Ok(())
}

/// For a dependency whose range of versions the lock does not keep.
fn add_bare_name(
    package: &Package,
    extras: &[ExtraName],
    file: &File,
    manifest: &mut Manifest,
) -> Result<()> {
    if package.wheels.is_empty() {
        return Ok(());
    }
    let mut dependency = Dependency::named(package.name.get_ref().clone());
    dependency.extras = extras.to_vec();
    if let Some(url) = &package.source.url {
        dependency.relocate(url.clone());
    }
    dependency.add(Role::Requirement, file.at(&package.name), manifest)
}
