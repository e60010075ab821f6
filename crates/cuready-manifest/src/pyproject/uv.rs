//! `[tool.uv]`: <https://docs.astral.sh/uv/reference/settings/>.

use std::collections::BTreeSet;

use pep508_rs::{ExtraName, PackageName};

use super::schema::{Text, Uv, UvIndex, UvSource};
use crate::dependency::Dependency;
use crate::error::Result;
use crate::file::{File, Position};
use crate::manifest::{Indexes, Manifest, Pin, Role, Strategy};
use crate::marker::Markers;
use crate::redact::quoted;
use crate::{extras, location};

pub struct Settings<'a> {
    /// The project's own table, then that of its workspace's root.
    tables: Vec<(&'a File, &'a Uv)>,
}

fn url(text: &Text, file: &File) -> Result<String> {
    location::url(text.get_ref(), file.at(text)).map(String::from)
}

impl UvIndex {
    fn is_flat(&self) -> bool {
        self.format.as_deref() == Some("flat")
    }

    /// With the credentials that uv takes from `UV_INDEX_NAME_USERNAME` and `..._PASSWORD`, since
    /// the index's name is not passed on.
    fn url(&self, file: &File) -> Result<String> {
        let mut url = location::index_url(self.url.get_ref(), file.at(&self.url))?;
        let variable = |part| {
            let name = self.name.as_ref()?.to_uppercase().replace(['-', '.'], "_");
            // The setters escape every character but this one.
            Some(std::env::var(format!("UV_INDEX_{name}_{part}")).ok()?.replace('%', "%25"))
        };
        // They fail only for a `file:` URL, which needs no credentials.
        if let Some(user) = variable("USERNAME") {
            let _ = url.set_username(&user);
        }
        if let Some(password) = variable("PASSWORD") {
            let _ = url.set_password(Some(&password));
        }
        Ok(url.into())
    }
}

impl<'a> Settings<'a> {
    pub fn new(file: &'a File, own: &'a Uv, root: Option<&'a (File, Uv)>) -> Self {
        let root = root.map(|(file, table)| (file, table));
        Self { tables: [(file, own)].into_iter().chain(root).collect() }
    }

    /// Reads the settings that hold for a whole workspace, which uv takes from its root.
    pub fn read(&self, markers: Markers, manifest: &mut Manifest) -> Result<()> {
        let (file, table) = self.tables[self.tables.len() - 1];
        manifest.indexes = indexes(table, file)?;
        for (list, role) in [
            (&table.constraint_dependencies, Role::Constraint),
            (&table.override_dependencies, Role::Override),
        ] {
            for text in list {
                let position = file.at(text);
                if let Some(mut dependency) = Dependency::parse(text.get_ref(), markers, position)?
                {
                    let source = self.apply_source(&mut dependency, markers, manifest)?;
                    dependency.add(role, source.unwrap_or(position), manifest)?;
                }
            }
        }
        Ok(())
    }

    /// Applies the dependency's entry in `[tool.uv.sources]`. If that is a URL or a path, it
    /// returns the entry's position, since a path starts at that file's folder.
    pub fn apply_source(
        &self,
        dependency: &mut Dependency,
        markers: Markers,
        manifest: &mut Manifest,
    ) -> Result<Option<Position<'a>>> {
        let Some(package) = dependency.name.clone() else { return Ok(None) };
        let mut tables = self.tables.iter();
        let entry = tables.find_map(|(file, table)| Some((*file, table.sources.get(&package)?)));
        let Some((file, sources)) = entry else { return Ok(None) };
        for source in &sources.get_ref().0 {
            if !applies(source, markers, file)? {
                continue;
            }
            dependency.relocate(match source {
                UvSource { index: Some(name), .. } => {
                    manifest.indexes.pins.push(self.pin(package, name, file)?);
                    return Ok(None);
                }
                UvSource { git: Some(url), .. } => {
                    format!("git+{}", url.trim_start_matches("git+"))
                }
                UvSource { url: Some(place), .. } => place.clone(),
                _ => "a member of the workspace".to_owned(),
            });
            return Ok(Some(file.at(sources)));
        }
        Ok(None)
    }

    fn pin(&self, package: PackageName, name: &Text, file: &File) -> Result<Pin> {
        for (file, table) in &self.tables {
            let is_named = |index: &&UvIndex| index.name.as_ref() == Some(name.get_ref());
            if let Some(index) = table.index.iter().find(is_named) {
                return Ok(Pin { package, index: index.url(file)?, is_flat: index.is_flat() });
            }
        }
        let cause = format!("no [[tool.uv.index]] has the name {}", quoted(name.get_ref()));
        Err(file.at(name).error(cause))
    }

    pub fn check_conflicts(
        &self,
        chosen: &BTreeSet<ExtraName>,
        project: Option<&PackageName>,
    ) -> Result<()> {
        let (file, table) = self.tables[0];
        for conflict in &table.conflicts {
            let sides = conflict.get_ref().iter();
            let own =
                sides.filter(|side| side.package.is_none() || side.package.as_ref() == project);
            let mut extras = own.filter_map(|side| chosen.get(side.extra.as_ref()?));
            if let (Some(a), Some(b)) = (extras.next(), extras.next()) {
                return Err(file.at(conflict).error(extras::conflict(a.as_ref(), b.as_ref())));
            }
        }
        Ok(())
    }
}

fn applies(source: &UvSource, markers: Markers, file: &File) -> Result<bool> {
    let is_chosen = source.extra.as_ref().is_none_or(|extra| markers.extras.contains(extra));
    let holds = match &source.marker {
        Some(marker) => markers.hold(Some(marker.get_ref()), file.at(marker))?,
        None => true,
    };
    Ok(holds && is_chosen && source.group.is_none())
}

fn indexes(table: &Uv, file: &File) -> Result<Indexes> {
    let mut indexes = Indexes {
        no_index: table.no_index,
        trusted_hosts: table.allow_insecure_host.clone(),
        allows_previews: table.prerelease.as_deref() == Some("allow"),
        strategy: strategy(table.index_strategy.as_ref(), file)?,
        ..Indexes::default()
    };
    for index in table.index.iter().filter(|index| !index.explicit) {
        if index.is_flat() {
            indexes.find_links.push(index.url(file)?);
        } else if !index.default {
            indexes.extra.push(index.url(file)?);
        } else if indexes.default.is_none() {
            indexes.default = Some(index.url(file)?);
        }
    }
    for text in &table.extra_index_url {
        indexes.extra.push(url(text, file)?);
    }
    for text in &table.find_links {
        indexes.find_links.push(url(text, file)?);
    }
    if let (None, Some(text)) = (&indexes.default, &table.index_url) {
        indexes.default = Some(url(text, file)?);
    }
    // A default index that is explicit or flat still takes PyPI away.
    if indexes.default.is_none() && table.index.iter().any(|index| index.default) {
        indexes.default = indexes.extra.pop();
        indexes.no_index |= indexes.default.is_none();
    }
    Ok(indexes)
}

fn strategy(name: Option<&Text>, file: &File) -> Result<Strategy> {
    let Some(name) = name else { return Ok(Strategy::FirstIndex) };
    match name.get_ref().as_str() {
        "first-index" | "first-match" => Ok(Strategy::FirstIndex),
        "unsafe-first-match" | "unsafe-any-match" => Ok(Strategy::FirstMatch),
        "unsafe-best-match" => Ok(Strategy::BestMatch),
        other => Err(file.at(name).error(format!("uv has no index-strategy {}", quoted(other)))),
    }
}
