//! `[tool.poetry]`: <https://python-poetry.org/docs/dependency-specification/>.

use pep508_rs::pep440_rs::{Operator, VersionSpecifier, VersionSpecifiers};
use pep508_rs::{MarkerEnvironment, PackageName};

use super::poetry_versions;
use super::schema::{Poetry, PoetryDependency, PoetrySource};
use crate::dependency::Dependency;
use crate::error::Result;
use crate::file::{File, Position};
use crate::location::{self, PYPI};
use crate::manifest::{Manifest, Pin, Role, Strategy};
use crate::marker::Markers;
use crate::redact::quoted;

pub struct Settings<'a> {
    pub file: &'a File,
    pub table: &'a Poetry,
}

fn ranges(text: &str, position: Position) -> Result<Vec<VersionSpecifiers>> {
    poetry_versions::alternatives(text).ok_or_else(|| {
        position.error(format!("{} is not a range of versions, such as `^2.4`", quoted(text)))
    })
}

/// Like [`ranges`], but a bare `3.10` means any 3.10.
fn python_ranges(text: &str, position: Position) -> Result<Vec<VersionSpecifiers>> {
    let widen = |range: VersionSpecifiers| match &range[..] {
        [only] if *only.operator() == Operator::Equal && only.version().release().len() < 3 => {
            VersionSpecifier::equals_star_version(only.version().clone()).into()
        }
        _ => range,
    };
    Ok(ranges(text, position)?.into_iter().map(widen).collect())
}

/// Whether text such as `linux || darwin` or `!= win32` allows this `sys.platform`.
fn allows_platform(text: &str, platform: &str) -> bool {
    let allows = |term: &str| match term.trim().strip_prefix("!=") {
        Some(other) => other.trim() != platform,
        None => [platform, "*"].contains(&term.trim_matches(['=', ' '])),
    };
    text.split('|').any(|alternative| alternative.split(',').all(allows))
}

fn applies(entry: &PoetryDependency, markers: Markers, position: Position) -> Result<bool> {
    let environment = markers.environment;
    let pythons = python_ranges(entry.python.as_deref().unwrap_or("*"), position)?;
    Ok(pythons.iter().any(|range| range.contains(environment.python_full_version()))
        && allows_platform(entry.platform.as_deref().unwrap_or("*"), environment.sys_platform())
        && markers.hold(entry.markers.as_deref(), position)?)
}

impl PoetrySource {
    fn is_pypi(&self) -> bool {
        self.name.get_ref().eq_ignore_ascii_case("pypi")
    }

    fn priority(&self) -> &str {
        self.priority.as_deref().unwrap_or(if self.secondary { "secondary" } else { "primary" })
    }

    fn url(&self, file: &File) -> Result<String> {
        match &self.url {
            Some(url) => location::index_url(url.get_ref(), file.at(url)).map(String::from),
            None if self.is_pypi() => Ok(PYPI.to_owned()),
            None => Err(file.at(&self.name).error("this source has no `url`")),
        }
    }
}

impl Settings<'_> {
    /// Reads the Pythons, the names of the extras and the indexes.
    pub fn read(&self, environment: &MarkerEnvironment, manifest: &mut Manifest) -> Result<()> {
        manifest.extras.extend(self.table.extras.keys().cloned());
        if let Some(entry) = self.table.dependencies.get("python")
            && let [PoetryDependency { version: Some(text), .. }] = &entry.get_ref().0[..]
            && manifest.requires_python.is_none()
        {
            // Of several alternatives, the one with this Python, or else the last.
            let ranges = python_ranges(text, self.file.at(entry))?;
            let own = ranges.iter().find(|range| range.contains(environment.python_full_version()));
            manifest.requires_python = own.or(ranges.last()).cloned();
        }
        let urls = |priorities: [&str; 2]| {
            let sources = self.table.source.iter();
            let sources = sources.filter(|source| priorities.contains(&source.priority()));
            sources.map(|source| source.url(self.file)).collect::<Result<Vec<_>>>()
        };
        let mut primary = urls(["default", "primary"])?;
        let fallbacks = urls(["secondary", "supplemental"])?;
        if primary.is_empty() && fallbacks.is_empty() {
            return Ok(());
        }
        // Any primary source takes PyPI away.
        if primary.is_empty() && !self.table.source.iter().any(PoetrySource::is_pypi) {
            primary.push(PYPI.to_owned());
        }
        let indexes = &mut manifest.indexes;
        indexes.strategy =
            if fallbacks.is_empty() { Strategy::BestMatch } else { Strategy::FirstMatch };
        indexes.extra = [primary, fallbacks].concat();
        indexes.default = indexes.extra.pop().filter(|url| url != PYPI);
        Ok(())
    }

    /// Adds the dependencies of a project that lists them only in Poetry's table.
    pub fn add_dependencies(&self, markers: Markers, manifest: &mut Manifest) -> Result<()> {
        let of_extras = markers.extras.iter().filter_map(|extra| self.table.extras.get(extra));
        let wanted: Vec<PackageName> = of_extras.flatten().flat_map(|name| name.parse()).collect();
        for (name, entries) in self.table.dependencies.iter().filter(|(name, _)| *name != "python")
        {
            let position = self.file.at(entries);
            let name: PackageName = position.parse(name, "a package's name")?;
            for entry in &entries.get_ref().0 {
                if (!entry.optional || wanted.contains(&name)) && applies(entry, markers, position)?
                {
                    let mut dependency = Dependency::named(name.clone());
                    dependency.extras.clone_from(&entry.extras);
                    self.apply(entry, &mut dependency, position, manifest)?;
                    dependency.add(Role::Requirement, position, manifest)?;
                }
            }
        }
        Ok(())
    }

    /// Applies what Poetry's table says about a dependency of `[project]`.
    pub fn apply_details(
        &self,
        dependency: &mut Dependency,
        markers: Markers,
        manifest: &mut Manifest,
    ) -> Result<()> {
        for (name, entries) in &self.table.dependencies {
            if name.parse().ok() != dependency.name {
                continue;
            }
            let position = self.file.at(entries);
            for entry in &entries.get_ref().0 {
                if applies(entry, markers, position)? {
                    return self.apply(entry, dependency, position, manifest);
                }
            }
        }
        Ok(())
    }

    fn apply(
        &self,
        entry: &PoetryDependency,
        dependency: &mut Dependency,
        position: Position,
        manifest: &mut Manifest,
    ) -> Result<()> {
        if let Some(text) = &entry.version {
            // A standard range has no "or". The last alternative is by custom the newest.
            let last = ranges(text, position)?.pop().into_iter().flatten();
            dependency.versions = dependency.versions.iter().cloned().chain(last).collect();
        }
        if let Some(place) =
            entry.git.as_ref().map(|url| format!("git+{url}")).or(entry.url.clone())
        {
            dependency.relocate(place);
        } else if let (Some(name), Some(package)) = (&entry.source, dependency.name.clone()) {
            let is_named =
                |source: &&PoetrySource| source.name.get_ref().eq_ignore_ascii_case(name);
            let index = match self.table.source.iter().find(is_named) {
                Some(source) => source.url(self.file)?,
                None if name.eq_ignore_ascii_case("pypi") => PYPI.to_owned(),
                None => {
                    let cause = format!("no [[tool.poetry.source]] has the name {}", quoted(name));
                    return Err(position.error(cause));
                }
            };
            manifest.indexes.pins.push(Pin { package, index, is_flat: false });
        }
        Ok(())
    }
}
