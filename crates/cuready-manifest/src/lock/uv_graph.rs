//! Finds the packages of a `uv.lock` that `uv sync --all-packages --no-default-groups` installs.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::{ExtraName, MarkerEnvironment, PackageName};

use super::uv_schema::{Conflict, Edge, Lock, Package};
use crate::error::Result;
use crate::extras;
use crate::file::File;
use crate::marker::Markers;

/// The chosen extras of each installed package, by its index in the lock.
pub type Installed = BTreeMap<usize, BTreeSet<ExtraName>>;

pub struct Graph<'a> {
    lock: &'a Lock,
    file: &'a File,
    environment: &'a MarkerEnvironment,
    by_name: BTreeMap<&'a PackageName, Vec<usize>>,
    /// The names by which markers ask which side of a conflict was chosen.
    chosen_sides: Vec<ExtraName>,
}

impl Conflict {
    /// Its name in a marker, such as `extra-4-demo-cu128`, where 4 is the length of `demo`.
    fn marker_name(&self) -> Option<ExtraName> {
        let package = self.package.get_ref().as_ref();
        let name = match &self.extra {
            Some(extra) => format!("extra-{}-{package}-{extra}", package.len()),
            None => format!("project-{}-{package}", package.len()),
        };
        name.parse().ok()
    }
}

impl<'a> Graph<'a> {
    pub fn new(lock: &'a Lock, file: &'a File, environment: &'a MarkerEnvironment) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (index, package) in lock.package.iter().enumerate() {
            by_name.entry(package.name.get_ref()).or_default().push(index);
        }
        Self { lock, file, environment, by_name, chosen_sides: Vec::new() }
    }

    /// The workspace's own projects, but for members that are declared to conflict with another.
    pub fn members(&self) -> Vec<usize> {
        let sides = self.lock.conflicts.iter().flatten();
        let whole = sides.filter(|side| side.extra.is_none() && side.group.is_none());
        let conflicting: BTreeSet<_> = whole.map(|side| side.package.get_ref()).collect();
        let listed: BTreeSet<_> = self.lock.manifest.members.iter().collect();
        let is_member = |package: &Package| {
            let name = package.name.get_ref();
            package.source.directory.as_deref().is_some_and(|folder| {
                matches!(folder, "." | "") || (listed.contains(name) && !conflicting.contains(name))
            })
        };
        (0..self.lock.package.len()).filter(|&index| is_member(&self.lock.package[index])).collect()
    }

    /// Follows the dependencies of the members, each with those of `extras` that it has.
    pub fn install(&mut self, extras: &[ExtraName]) -> Result<Installed> {
        let extras = BTreeSet::from_iter(extras.iter().cloned());
        let roots: Installed =
            self.members().into_iter().map(|index| (index, extras.clone())).collect();
        // A dependency can choose an extra of a conflict too, which only a first walk shows.
        self.choose_sides(&roots)?;
        let installed = self.walk(&roots)?;
        self.choose_sides(&installed)?;
        self.walk(&roots)
    }

    fn choose_sides(&mut self, installed: &Installed) -> Result<()> {
        let is_chosen = |side: &&Conflict| {
            let indexes = self.by_name.get(side.package.get_ref()).into_iter().flatten();
            let mut extras = indexes.filter_map(|index| installed.get(index));
            side.group.is_none()
                && extras
                    .any(|extras| side.extra.as_ref().is_none_or(|extra| extras.contains(extra)))
        };
        let mut names = Vec::new();
        for conflict in &self.lock.conflicts {
            let chosen: Vec<_> = conflict.iter().filter(is_chosen).collect();
            if let [Conflict { package, extra: Some(a), .. }, Conflict { extra: Some(b), .. }, ..] =
                chosen[..]
            {
                return Err(self.file.at(package).error(extras::conflict(a.as_ref(), b.as_ref())));
            }
            names.extend(chosen.into_iter().filter_map(Conflict::marker_name));
        }
        self.chosen_sides = names;
        Ok(())
    }

    fn walk(&self, roots: &Installed) -> Result<Installed> {
        let mut installed = Installed::new();
        let mut pending: Vec<(usize, Vec<ExtraName>)> = roots
            .iter()
            .map(|(&index, extras)| (index, extras.iter().cloned().collect()))
            .collect();
        while let Some((index, extras)) = pending.pop() {
            let package = &self.lock.package[index];
            let mut edges = Vec::new();
            if !installed.contains_key(&index) {
                edges.extend(&package.dependencies);
            }
            let chosen = installed.entry(index).or_default();
            for extra in extras.iter().filter(|&extra| chosen.insert(extra.clone())) {
                edges.extend(package.optional_dependencies.get(extra).into_iter().flatten());
            }
            for edge in edges {
                pending.extend(self.follow(edge)?.map(|target| (target, edge.extra.clone())));
            }
        }
        Ok(installed)
    }

    /// The package that an edge leads to, or `None` if its marker does not hold.
    pub fn follow(&self, edge: &Edge) -> Result<Option<usize>> {
        let (name, position) = (edge.name.get_ref(), self.file.at(&edge.name));
        let markers = Markers::new(self.environment, &self.chosen_sides);
        if !markers.hold(edge.marker.as_deref(), position)? {
            return Ok(None);
        }
        let mut targets = self.by_name.get(name).into_iter().flatten().filter(|&&index| {
            let package = &self.lock.package[index];
            let version = package.version.as_ref().map(|version| version.get_ref());
            edge.version.as_ref().is_none_or(|wanted| Some(wanted) == version)
                && edge.source.as_ref().is_none_or(|wanted| *wanted == package.source)
        });
        match (targets.next(), targets.next()) {
            (Some(&index), None) => Ok(Some(index)),
            _ => Err(position.error(format!(
                "the dependency `{name}` does not match exactly one locked package; run `uv lock`"
            ))),
        }
    }
}
