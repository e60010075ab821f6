//! Scans files on servers, and packages on Python's indexes, without installing or running them.

mod dependencies;
mod fetch;
mod for_installer;
pub mod holders;
mod links;
mod page;
mod platform;
mod release;
mod search;
mod settings;
mod table;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use cuready_finding::Installer;
pub use cuready_http::address::redacted;
use cuready_http::{Client, address};
use cuready_model::inventory::Inventory;
pub use fetch::SCANNER;
pub use for_installer::NamedSources;
pub use platform::{Platform, Python, System, python_prefix};
pub use release::{Release, Wanted};
pub use search::{Outcome, next_to_scan};
pub use settings::UvSettings;
pub use table::series;

use crate::holders::Reach;
use crate::page::Link;
use crate::settings::Indexes;

/// Why a remote file or a package could not be fetched. No message holds a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The downloads have reached their budget.
    #[error("{}", cuready_http::Error::OverBudget)]
    OverBudget,
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}

type Result<T> = std::result::Result<T, Error>;

macro_rules! failure {
    ($($words:tt)*) => { $crate::Error::Failed(format!($($words)*)) };
}
macro_rules! fail {
    ($($words:tt)*) => { Err($crate::failure!($($words)*)) };
}
use {fail, failure};

impl From<cuready_http::Error> for Error {
    fn from(error: cuready_http::Error) -> Self {
        match error {
            cuready_http::Error::OverBudget => Self::OverBudget,
            other => Self::Failed(other.to_string()),
        }
    }
}

/// What the command line says of packages.
#[derive(Clone, Default)]
pub struct Options {
    /// The one index to ask, in place of those that are configured.
    pub index_url: Option<String>,
    /// The Python to choose wheels for, if not the active one.
    pub python: Option<Python>,
    /// The system to choose wheels for, if not this one.
    pub system: Option<System>,
    /// Whether a wheel is taken with the CUDA libraries that it requires.
    pub with_dependencies: bool,
    /// How many bytes of files may be downloaded.
    pub budget: Option<u64>,
    /// The environment whose own `pip.conf` counts, if not the active one's.
    pub prefix: Option<std::path::PathBuf>,
    /// The indexes that a file of requirements names.
    pub from_file: cuready_manifest::Indexes,
    /// Whether a wheel that is in the table of releases is judged by that, and not downloaded.
    pub uses_table: bool,
    /// Whether a wheel in a local `find-links` folder is scanned. If not, an error names it.
    pub reads_local_wheels: bool,
}

/// The indexes, and the network that leads to them.
pub struct Index {
    client: Arc<Client>,
    indexes: Result<Indexes>,
    for_uv: Result<UvSettings>,
    limits_versions: bool,
    options: Options,
    platform: OnceLock<Platform>,
    /// The files of each package that has been asked for.
    pages: Mutex<HashMap<String, Option<Vec<Link>>>>,
}

impl Index {
    /// Reads the settings of pip and uv. Nothing is asked of the network yet.
    pub fn new(options: Options) -> Result<Self> {
        let settings::Configured { connection, indexes, for_uv, limits_versions } =
            settings::read(&options)?;
        Ok(Self {
            client: Arc::new(Client::new(connection, options.budget)),
            indexes,
            for_uv,
            limits_versions,
            options,
            platform: OnceLock::new(),
            pages: Mutex::default(),
        })
    }

    /// What wheels are chosen for.
    pub fn platform(&self) -> &Platform {
        self.platform
            .get_or_init(|| Platform::or_here(self.options.python, self.options.system.clone()))
    }

    /// The program whose settings are followed.
    pub fn installer(&self) -> Installer {
        self.indexes.as_ref().map(|indexes| indexes.installer).unwrap_or_default()
    }

    /// The bytes of files downloaded so far.
    pub fn downloaded(&self) -> u64 {
        self.client.downloaded()
    }

    /// The size of the files that those bytes are from.
    pub fn opened(&self) -> u64 {
        self.client.opened()
    }

    /// The releases that the requirement allows, newest first. There is at least one.
    pub fn releases(&self, wanted: &Wanted) -> Result<Vec<Release>> {
        // Python starts while the index answers.
        let links = std::thread::scope(|scope| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, || self.platform());
            self.links(wanted)
        })?;
        let releases = release::releases(&links, wanted, self.platform());
        if releases.is_empty() {
            let any = release::releases(&links, &Wanted::parse(wanted.name())?, self.platform());
            let newest: Vec<_> =
                any.iter().take(5).map(|release| release.version.to_string()).collect();
            return match newest.is_empty() {
                true => fail!("the index lists no release of it"),
                false => fail!(
                    "no release matches {}; the newest are {}",
                    wanted.versions(),
                    newest.join(", ")
                ),
            };
        }
        Ok(releases)
    }

    /// The release that pip would install, if it took only wheels.
    fn newest(&self, wanted: &Wanted) -> Result<Release> {
        let releases = self.releases(wanted)?;
        let usable = releases.iter().filter(|release| {
            release.wheel.is_some() && (release.yanked().is_none() || wanted.is_pinned())
        });
        if let Some(release) = usable.min_by_key(|release| release.yanked().is_some()) {
            return Ok(release.clone());
        }
        match releases
            .iter()
            .find(|release| release.wheel.is_some() || !release.other_tags.is_empty())
        {
            Some(release) if release.wheel.is_some() => {
                fail!("its releases are yanked; to scan one, name it, as in =={}", release.version)
            }
            Some(release) => {
                let tags: Vec<_> = release.other_tags.iter().take(12).map(String::as_str).collect();
                fail!(
                    "it has no wheel for {}; {} has {} (see --python and --platform)",
                    self.platform(),
                    release.version,
                    tags.join(", ")
                )
            }
            None => fail!(
                "it is published only as source, which has no GPU code to judge until it is built"
            ),
        }
    }

    /// Scans a release's wheel by itself.
    pub fn scan_wheel(&self, release: &Release) -> Result<Inventory> {
        let Some(link) = &release.wheel else { return fail!("it has no wheel") };
        if let Some(row) = link.row().filter(|_| self.options.uses_table) {
            return Ok(row.inventory_of(&link.name));
        }
        match link.url.to_file_path() {
            Ok(path) if link.is_local && self.options.reads_local_wheels => {
                std::fs::File::open(&path)
                    .and_then(|file| cuready_scan::scan_open(&link.name, &file))
                    .map_err(|error| failure!("{}: {error}", path.display()))
            }
            _ => link.scan(&self.client),
        }
    }

    /// Whether the release is judged by the table, with no download.
    pub fn is_in_table(&self, release: &Release) -> bool {
        self.options.uses_table && release.wheel.as_ref().is_some_and(|link| link.row().is_some())
    }

    /// Whether scanning the release could take the downloads past their budget.
    pub fn is_over_budget(&self, release: &Release) -> bool {
        let cost = release.cost().filter(|cost| *cost > 0 && !self.is_in_table(release));
        let total = cost.map(|cost| self.downloaded().saturating_add(cost));
        total.zip(self.options.budget).is_some_and(|(total, budget)| total > budget)
    }

    /// What the command line has said.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Scans a release's wheel, with its CUDA libraries if the options say so.
    pub fn scan_release(&self, wanted: &Wanted, release: &Release) -> Result<Inventory> {
        let mut inventory = self.scan_wheel(release)?;
        if self.options.with_dependencies {
            self.add_dependencies(&mut inventory, &wanted.0.extras, Reach::Everything, None)?;
        }
        Ok(inventory)
    }

    /// Scans the wheel that an installer would choose for a requirement such as `torch==2.9.1`, on
    /// the current rayon pool. A wheel without GPU code is followed to the packages that hold it.
    /// `release` is the installer's own choice, if that is known.
    pub fn scan_package(
        &self,
        requirement: &str,
        release: Option<Release>,
    ) -> Result<(Inventory, Release)> {
        let wanted = Wanted::parse(requirement)?;
        let release = release.map_or_else(|| self.newest(&wanted), Ok)?;
        let mut inventory = self.scan_release(&wanted, &release)?;
        if !self.options.with_dependencies
            && let Some(reach) = self.reach_for_code(&inventory, &wanted)
        {
            self.add_dependencies(
                &mut inventory,
                &wanted.0.extras,
                reach.max(Reach::Frameworks),
                None,
            )?;
        }
        Ok((inventory, release))
    }

    /// Scans the file at a URL, on the current rayon pool.
    pub fn scan_url(&self, url: &str) -> Result<Inventory> {
        let url = self.client.take_credentials(address::read(url, "it")?);
        let mut inventory = Link::at(url).scan(&self.client)?;
        if self.options.with_dependencies {
            self.add_dependencies(&mut inventory, &[], Reach::Everything, None)?;
        }
        Ok(inventory)
    }
}
