//! A request to the packages that an installer would take for it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use cuready_catalogue::stack::cpu_packages::is_cpu_package;
use cuready_index::holders::is_tabled;
use cuready_index::{Index, Release, Wanted, redacted};
use cuready_manifest::Locked;
use pep508_rs::pep440_rs::Version;
use rayon::prelude::*;
use tempfile::TempDir;
use url::Url;

use crate::uv::Call;
use crate::{Error, Request, Result, Uv, stand_ins};

/// Asks uv, for one platform and one list of indexes.
pub struct Resolver<'a> {
    /// The indexes.
    pub index: &'a Index,
    uv: Uv,
    python: Option<PathBuf>,
    folder: TempDir,
    /// The releases that have a stand-in, by their package's name and their version.
    stand_ins: BTreeMap<(String, Version), Source>,
    /// The requirements that have been looked up on the index, to see whether they have a wheel.
    looked_up: BTreeSet<(String, String)>,
}

/// One package of a resolved set.
#[derive(Clone)]
pub struct Package {
    /// Its normalised name.
    pub name: String,
    /// Its version.
    pub version: Version,
    /// The one index that it must come from, without credentials.
    pub index: Option<String>,
    /// What would be installed.
    pub source: Source,
}

/// What stands behind a resolved package.
#[derive(Clone)]
pub enum Source {
    /// This release's wheel.
    Wheel(Box<Release>),
    /// It is installed already.
    Installed,
    /// It has no wheel, so the installer would build it.
    Code,
}

impl Package {
    /// A package of a lock file.
    pub fn locked(locked: &Locked, index: &Index) -> Result<Self> {
        let name = locked.name.to_string();
        let release = index.locked_release(locked).map_err(Error::about(&name))?;
        Ok(Self {
            version: locked.version.clone(),
            index: locked.index.as_deref().filter(|_| locked.version.is_local()).map(redacted),
            source: release.map_or(Source::Code, |release| Source::Wheel(release.into())),
            name,
        })
    }

    /// The release whose wheel would be installed.
    pub fn release(&self) -> Option<&Release> {
        if let Source::Wheel(release) = &self.source { Some(release) } else { None }
    }
}

impl<'a> Resolver<'a> {
    /// uv needs an interpreter although it builds nothing. Without `python`, it looks for one.
    pub fn new(uv: Uv, index: &'a Index, python: Option<PathBuf>) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("cuready-").tempdir()?;
        let (stand_ins, looked_up) = Default::default();
        let resolver = Self { index, uv, python, folder, stand_ins, looked_up };
        fs::create_dir(resolver.stand_in_folder())?;
        Ok(resolver)
    }

    fn stand_in_folder(&self) -> PathBuf {
        self.folder.path().join("stand-ins")
    }

    /// Lets uv choose this release, whatever the indexes have. `requirements` are what it requires.
    pub(crate) fn add_stand_in(
        &mut self,
        name: &str,
        version: &Version,
        requirements: &[String],
        source: Source,
    ) -> Result<()> {
        let tags = self.index.platform().best_tags();
        stand_ins::write(&self.stand_in_folder(), name, version, &tags, requirements)?;
        self.stand_ins.insert((name.to_owned(), version.clone()), source);
        Ok(())
    }

    /// The release that an installer would take for one requirement, leaving aside what it requires.
    pub fn release(&mut self, wanted: &Wanted) -> Result<Option<Release>> {
        let packages = self.solve(&Request::named(std::slice::from_ref(wanted)), &[], false)?;
        Ok(packages.iter().find_map(Package::release).cloned())
    }

    /// The packages for a request, by name. Those in `expected` are likely to be among them.
    pub fn resolve(&mut self, request: &Request, expected: &[Package]) -> Result<Vec<Package>> {
        self.solve(request, expected, true)
    }

    fn solve(
        &mut self,
        request: &Request,
        expected: &[Package],
        with_dependencies: bool,
    ) -> Result<Vec<Package>> {
        let wanted = request.requirements.iter().map(|requirement| requirement.name.as_ref());
        let mut tied = BTreeMap::new();
        self.tie(&mut tied, request, wanted.chain(expected.iter().map(|package| &*package.name)))?;
        loop {
            let stand_ins = Url::from_file_path(std::path::absolute(self.stand_in_folder())?);
            let stand_ins = stand_ins.expect("the path is absolute").into();
            let folder = self.folder.path();
            let call = Call { request, tied: &tied, folder, stand_ins, with_dependencies };
            let reply = self.uv.compile(&call, self.index, self.python.as_deref())?;
            if self.stand_in_for_source_code(reply.passed_over)? {
                continue;
            }
            let locked = reply.packages?;
            if !self.tie(&mut tied, request, locked.iter().map(|locked| locked.name.as_ref()))? {
                return locked.iter().map(|locked| self.package(locked, &tied)).collect();
            }
        }
    }

    /// Adds those of the packages that must come from one index. Returns whether any is new.
    fn tie<'n>(
        &self,
        tied: &mut BTreeMap<String, String>,
        request: &Request,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<bool> {
        let before = tied.len();
        for name in names {
            let address = match request.indexes.get(name) {
                Some(address) => Some(address.clone()),
                None => self.index.pinned_index(name).map_err(Error::about(name))?,
            };
            tied.extend(address.map(|address| (name.to_owned(), address)));
        }
        Ok(tied.len() > before)
    }

    /// Adds a stand-in for each of these requirements whose newest release is only source code, which
    /// is the one that an installer would take. Returns whether there is any.
    fn stand_in_for_source_code(&mut self, mut passed_over: Vec<(String, String)>) -> Result<bool> {
        // These packages publish wheels, so any that are missing are yet to be uploaded.
        passed_over.retain(|requirement| {
            !(is_tabled(&requirement.0) || is_cpu_package(&requirement.0))
                && self.looked_up.insert(requirement.clone())
        });
        let index = self.index;
        let newest = |(name, range): (String, String)| {
            let wanted = Wanted::parse(&format!("{name}{range}")).or_else(|_| Wanted::parse(&name));
            let mut releases = index.releases(&wanted.ok()?).ok()?;
            if releases.iter().any(|release| !release.version.any_prerelease()) {
                releases.retain(|release| !release.version.any_prerelease());
            }
            releases
                .into_iter()
                .next()
                .filter(Release::is_source_only)
                .map(|own| (name, own.version))
        };
        let mut found: Vec<_> = passed_over.into_par_iter().filter_map(newest).collect();
        found.retain(|release| !self.stand_ins.contains_key(release));
        for (name, version) in &found {
            tracing::debug!("{name} {version} has no wheel, so a stand-in takes its place");
            self.add_stand_in(name, version, &[], Source::Code)?;
        }
        Ok(!found.is_empty())
    }

    fn package(&self, locked: &Locked, tied: &BTreeMap<String, String>) -> Result<Package> {
        let mut package = Package::locked(locked, self.index)?;
        package.index = tied.get(&package.name).map(|address| redacted(address));
        // Without a label, the same version on another index is another build.
        let is_other_build = package.index.is_some() && !package.version.is_local();
        let stand_in = self.stand_ins.get(&(package.name.clone(), package.version.clone()));
        if let Some(source) = stand_in.filter(|_| !is_other_build) {
            package.source = source.clone();
        }
        Ok(package)
    }
}
