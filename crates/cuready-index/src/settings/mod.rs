//! Which indexes to ask and how to reach them, as pip or uv is configured.
//!
//! A setting that may name an index and cannot be followed is an error. Ignoring it would send
//! a private package's name to the public index, and judge a stranger's package of that name.

mod for_uv;
mod from_file;
mod ini;
mod pip;
mod uv;
mod uv_file;
mod uv_project;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

pub use cuready_finding::Installer;
use cuready_http::{Settings as Connection, address, variable};
use pep508_rs::MarkerEnvironment;
use url::Url;

pub use self::for_uv::UvSettings;
use self::for_uv::VersionSettings;
use self::uv_project::Pin;
use crate::{Options, Result, fail, failure};

const PYPI: &str = "https://pypi.org/simple/";
const PYPI_HOSTS: [&str; 2] = ["pypi.org", "pypi.python.org"];
/// The starts of the names that uv's `torch-backend` takes from PyTorch's indexes.
const TORCH_PACKAGES: [&str; 5] = ["torch", "pytorch-triton", "triton", "xformers", "fbgemm-gpu"];

/// Which indexes count, where several have a package.
#[derive(Clone, Copy)]
pub enum Strategy {
    /// The first that has it at all, which is uv's default.
    FirstIndex,
    /// The first that has a release of those that are wanted.
    FirstMatch,
    /// All of them, as in pip.
    BestMatch,
}

impl Strategy {
    pub fn name_in_uv(self) -> &'static str {
        match self {
            Self::FirstIndex => "first-index",
            Self::FirstMatch => "unsafe-first-match",
            Self::BestMatch => "unsafe-best-match",
        }
    }
}

/// One index.
#[derive(Clone)]
pub struct Source {
    /// With its credentials.
    pub url: Url,
    /// Whether it is a `find-links`: one page or local folder with the files of all its packages.
    pub is_flat: bool,
    /// The HTTP statuses which mean that it does not have a package.
    pub statuses_for_absent: Vec<u16>,
    /// Whether it must not be asked without credentials, as it would then hide its packages.
    pub needs_credentials: bool,
    /// Whether an install command has to name it.
    pub is_unknown_to_installer: bool,
    /// Whether a request that fails is not tried again, since there is an answer without it.
    pub is_tried_once: bool,
    /// Whether it is PyPI because no other default index is set.
    pub is_implied: bool,
}

/// The indexes of pip, or those of uv.
struct IndexList {
    /// In the order in which they are asked. One that cannot be used is an error only when it is reached.
    sources: Vec<Result<Source>>,
    is_from_variable: bool,
}

/// Where packages are looked for.
pub struct Indexes {
    pub installer: Installer,
    pub strategy: Strategy,
    sources: Vec<Result<Source>>,
    pins: Vec<Pin>,
    has_torch_backend: bool,
}

fn variables() -> impl Iterator<Item = (String, String)> {
    env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
}

/// Reads yes or no, in the words that both pip and uv take.
fn switch(value: &str, label: &str) -> Result<bool> {
    match value.to_lowercase().as_str() {
        "1" | "y" | "yes" | "t" | "true" | "on" => Ok(true),
        "0" | "n" | "no" | "f" | "false" | "off" => Ok(false),
        _ => fail!("{label} is neither true nor false"),
    }
}

fn seconds(text: String) -> Option<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..1e6).contains(seconds))?;
    Some(Duration::from_secs_f64(seconds))
}

fn home(path: &str) -> Option<PathBuf> {
    Some(env::home_dir()?.join(path))
}

fn expanded(path: String) -> PathBuf {
    path.strip_prefix("~/").and_then(home).unwrap_or_else(|| path.into())
}

fn system_files(name: &str) -> Vec<PathBuf> {
    let folders = match cfg!(windows) {
        true => variable("ProgramData").unwrap_or_default(),
        false => variable("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into()),
    };
    env::split_paths(&folders).map(|folder| folder.join(name)).collect()
}

fn user_file(name: &str) -> Option<PathBuf> {
    let chosen = variable(if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" });
    Some(chosen.map(PathBuf::from).or_else(|| home(".config"))?.join(name))
}

/// `None` if there is no such file.
fn text_of(path: &Path) -> Result<Option<String>> {
    if !path.exists() || path.is_dir() {
        return Ok(None);
    }
    // Reading a pipe could wait for ever.
    if !path.is_file() && !path.canonicalize().is_ok_and(|real| real == Path::new("/dev/null")) {
        return fail!("{} is not a regular file", path.display());
    }
    let bytes = fs::read(path).map_err(|error| failure!("{}: {error}", path.display()))?;
    Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
}

/// Refuses a file of constraints or requirements that has options, since those can name indexes.
fn check_requirements(file: &str, label: &str) -> Result<()> {
    let path = match file.strip_prefix("file://") {
        None if file.contains("://") => return fail!("{label} is remote, and may name an index"),
        local => Path::new(local.unwrap_or(file)),
    };
    let is_option = |line: &str| line.starts_with('-') && !line.starts_with("--hash");
    match text_of(path)?.unwrap_or_default().split(['\n', '\r']).map(str::trim).any(is_option) {
        true => fail!("{file}, which {label} names, has options that may name an index"),
        false => Ok(()),
    }
}

impl Source {
    /// `label` is what an error calls the setting.
    pub fn at(address: &str, label: &str) -> Result<Self> {
        Ok(Self::new(address::read(address, label)?))
    }

    fn new(url: Url) -> Self {
        Self {
            url,
            is_flat: false,
            statuses_for_absent: vec![404, 410],
            needs_credentials: false,
            is_unknown_to_installer: false,
            is_tried_once: false,
            is_implied: false,
        }
    }

    /// One entry of `find-links`. A relative path starts at `folder`.
    fn flat(place: &str, folder: &Path, label: &str) -> Result<Self> {
        let url = match place.strip_prefix("file:") {
            Some(_) => place.parse().ok(),
            None if place.contains("://") => Some(address::read(place, label)?),
            None => std::path::absolute(folder.join(expanded(place.to_owned())))
                .ok()
                .and_then(|path| Url::from_file_path(path).ok()),
        };
        let url = url.ok_or_else(|| failure!("{label} is neither an address nor a path"))?;
        Ok(Self { is_flat: true, ..Self::new(url) })
    }

    fn pypi() -> Self {
        Self { is_implied: true, ..Self::at(PYPI, "PyPI").expect("the address is valid") }
    }

    /// False for a folder of wheels that is empty or not there. pip passes over that, and uv stops at it.
    pub fn exists(&self) -> bool {
        let has_files = |path: PathBuf| {
            path.is_file() || path.read_dir().is_ok_and(|mut files| files.next().is_some())
        };
        self.url.to_file_path().map_or(true, has_files)
    }

    fn is_pypi(&self) -> bool {
        self.url.host_str().is_some_and(|host| PYPI_HOSTS.contains(&host))
    }

    fn unknown_to_installer(self) -> Self {
        Self { is_unknown_to_installer: !self.is_flat && !self.is_implied, ..self }
    }
}

impl IndexList {
    fn is_set(&self) -> bool {
        !matches!(self.sources[..], [Ok(Source { is_implied: true, .. })])
    }

    fn has_pypi(&self) -> bool {
        self.sources.iter().flatten().any(Source::is_pypi)
    }
}

impl Indexes {
    /// Nothing tells which program the user installs with. If both have indexes set, the choice
    /// never puts PyPI before an index that either of them would ask in its place.
    fn choose(pip: IndexList, uv: uv::Settings) -> Self {
        let uv::Settings { indexes: mut own, strategy, pins, has_torch_backend, .. } = uv;
        let outranks_pip = own.is_from_variable && !pip.is_from_variable;
        if !(own.is_set() && (outranks_pip || pip.has_pypi())) {
            return Self {
                installer: Installer::Pip,
                strategy: Strategy::BestMatch,
                sources: pip.sources,
                pins,
                has_torch_backend,
            };
        }
        let is_implied =
            |last: &mut Result<Source>| last.as_ref().is_ok_and(|last| last.is_implied);
        if own.sources.pop_if(is_implied).is_some() {
            let mut of_pip: Vec<_> = pip.sources.into_iter().flatten().collect();
            of_pip.sort_by_key(Source::is_pypi);
            own.sources.extend(of_pip.into_iter().map(Source::unknown_to_installer).map(Ok));
        }
        Self { installer: Installer::Uv, strategy, sources: own.sources, pins, has_torch_backend }
    }

    fn only(address: &str, installer: Installer) -> Result<Self> {
        let sources = vec![Ok(Source::at(address, "--index-url")?.unknown_to_installer())];
        Ok(Self {
            installer,
            strategy: Strategy::FirstIndex,
            sources,
            pins: Vec::new(),
            has_torch_backend: false,
        })
    }

    /// Whether only pages and folders of wheels may be used.
    pub fn has_no_index(&self) -> bool {
        self.sources.iter().all(|source| source.as_ref().is_ok_and(|source| source.is_flat))
    }

    /// The sources that the project or the file ties the package to.
    pub fn pinned(
        &self,
        package: &str,
        markers: impl Fn() -> MarkerEnvironment,
    ) -> Vec<Result<Source>> {
        let pins = self.pins.iter().filter(|pin| pin.package.as_ref() == package);
        // Which extras the user installs is not known, so a pin for any of them counts.
        let pins = pins.filter(|pin| {
            pin.marker.clone().simplify_extras_with(|_| true).evaluate(&markers(), &[])
        });
        let mut pinned: Vec<_> = pins.map(|pin| pin.source.clone()).collect();
        pinned.dedup_by(|a, b| matches!((a, b), (Ok(a), Ok(b)) if a.url == b.url));
        pinned
    }

    /// The sources that are asked for any package.
    pub fn common(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().flatten()
    }

    /// The indexes for the package of this normalised name, in the order in which they are asked.
    pub fn of(
        &self,
        package: &str,
        markers: impl Fn() -> MarkerEnvironment,
    ) -> Vec<Result<Source>> {
        let pinned = self.pinned(package, markers);
        let is_of_torch = TORCH_PACKAGES.iter().any(|start| package.starts_with(start));
        match pinned.len() {
            1 => pinned,
            2.. => vec![fail!("tool.uv.sources pins it to several sources, by extra or by group")],
            0 if self.has_torch_backend && is_of_torch => {
                vec![fail!("uv's torch-backend is set, which cuready does not follow")]
            }
            0 if self.sources.is_empty() => {
                vec![fail!("pip or uv is set to use no index, or to stay offline")]
            }
            0 => self.sources.clone(),
        }
    }
}

/// All that is configured. A problem with the indexes is kept as an inner error, so that it does not
/// stop a download from a URL.
pub struct Configured {
    pub connection: Connection,
    pub indexes: Result<Indexes>,
    pub for_uv: Result<UvSettings>,
    /// Whether some setting bears on the choice of a release, and only an installer applies it.
    pub limits_versions: bool,
}

/// Reads the settings of both programs, and adds what the options say of indexes.
pub fn read(options: &Options) -> Result<Configured> {
    let (mut of_uv, (of_pip, pip, mut versions)) =
        (uv::connection(), pip::read(options.prefix.as_deref())?);
    versions.allows_previews |= options.from_file.allows_previews;
    of_uv.trusted_hosts.extend(options.from_file.trusted_hosts.iter().cloned());
    let is_left_to_uv = pip.as_ref().is_ok_and(|pip| !pip.is_set())
        && options.from_file == cuready_manifest::Indexes::default();
    let mut uv = uv::read();
    if let Ok(uv) = &mut uv {
        of_uv.trusted_hosts.append(&mut uv.trusted_hosts);
        of_uv.proxy_variables.extend(uv.proxy_variables.drain());
    }
    let limits_versions = versions.allows_previews
        || !versions.constraint_files.is_empty()
        || uv.as_ref().is_ok_and(|uv| uv.limits_versions);
    let configured = pip.and_then(|pip| Indexes::choose(pip, uv?).with(&options.from_file));
    let installer = configured.as_ref().map(|indexes| indexes.installer).unwrap_or_default();
    let (first, second) =
        if installer == Installer::Uv { (of_uv, of_pip) } else { (of_pip, of_uv) };
    let bundle =
        || variable("REQUESTS_CA_BUNDLE").or_else(|| variable("CURL_CA_BUNDLE")).map(expanded);
    let connection = Connection {
        proxy: first.proxy.or(second.proxy),
        proxy_variables: second.proxy_variables.into_iter().chain(first.proxy_variables).collect(),
        certificates: first.certificates.or(second.certificates).or_else(bundle),
        client_certificate: first.client_certificate.or(second.client_certificate),
        trusted_hosts: [first.trusted_hosts, second.trusted_hosts].concat(),
        timeout: first.timeout.or(second.timeout),
        retries: first.retries.or(second.retries),
    };
    let indexes = match &options.index_url {
        Some(address) => Ok(Indexes::only(address, installer)?),
        None => configured,
    };
    let for_uv = match &indexes {
        Err(error) if !is_left_to_uv => Err(error.clone()),
        indexes => Ok(UvSettings::new(indexes.as_ref().ok(), &versions, &connection)),
    };
    Ok(Configured { connection, indexes, for_uv, limits_versions })
}
