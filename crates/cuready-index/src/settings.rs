//! Which indexes to ask and how to reach them, as pip or uv is configured.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use serde::Deserialize;

use crate::{Result, fail, failure};

const DEFAULT_INDEX: &str = "https://pypi.org/simple/";

/// The program whose settings name the indexes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Installer {
    /// It takes the best release on any of its indexes.
    #[default]
    Pip,
    /// It takes the first index that has the package.
    Uv,
}

#[derive(Default)]
pub struct Settings {
    pub installer: Installer,
    pub index: Option<String>,
    pub extra_indexes: Vec<String>,
    pub has_no_index: bool,
    /// Whether a variable names an index, which outranks the other program's files.
    is_from_variable: bool,
    pub proxy: Option<String>,
    pub certificates: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub trusted_hosts: Vec<String>,
    pub timeout: Option<Duration>,
    pub retries: Option<u32>,
}

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|it| !it.trim().is_empty())
}

fn words(text: Option<String>) -> Vec<String> {
    text.iter().flat_map(|it| it.split_whitespace()).map(str::to_owned).collect()
}

fn is_on(text: Option<String>) -> bool {
    text.is_some_and(|it| matches!(&*it.to_lowercase(), "1" | "true" | "yes" | "on"))
}

fn seconds(text: Option<String>) -> Option<Duration> {
    Duration::try_from_secs_f64(text?.parse().ok().filter(|it| (0.001..1e6).contains(it))?).ok()
}

fn home(path: &str) -> Option<PathBuf> {
    Some(Path::new(&variable("HOME")?).join(path))
}

fn expanded(path: String) -> PathBuf {
    path.strip_prefix("~/").and_then(home).unwrap_or_else(|| path.into())
}

/// The system's files of this name and then the user's, so that the later outranks the earlier.
fn config_files(name: &str) -> (Vec<PathBuf>, Option<PathBuf>) {
    let system = variable("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into());
    let user = variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| home(".config"));
    (env::split_paths(&system).map(|it| it.join(name)).collect(), user.map(|it| it.join(name)))
}

/// `None` if there is no such regular file.
fn text_of(path: &Path) -> Result<Option<String>> {
    let read = || fs::read(path).map_err(|error| failure!("{}: {error}", path.display()));
    let bytes = path.is_file().then(read).transpose()?;
    Ok(bytes.map(|it| String::from_utf8_lossy(&it).trim_start_matches('\u{feff}').to_owned()))
}

fn pip_files() -> Vec<PathBuf> {
    let named = variable("PIP_CONFIG_FILE").map(PathBuf::from);
    if named.as_deref() == Some(Path::new("/dev/null")) {
        return Vec::new();
    }
    let (mut files, user) = config_files("pip/pip.conf");
    files.push("/etc/pip.conf".into());
    if !named.as_ref().is_some_and(|it| it.exists()) {
        files.extend(home(".pip/pip.conf").into_iter().chain(user));
    }
    let site = variable("VIRTUAL_ENV").or_else(|| variable("CONDA_PREFIX"));
    files.extend(site.map(|it| Path::new(&it).join("pip.conf")).into_iter().chain(named));
    files
}

fn of_pip() -> Result<Settings> {
    let mut values = HashMap::new();
    for path in pip_files() {
        let Some(text) = text_of(&path)? else { continue };
        // Python ends a line at any of the three.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let options = ini::ParseOption {
            enabled_quote: false,
            enabled_escape: false,
            enabled_indented_mutiline_value: true,
            ..Default::default()
        };
        // The line itself may hold a password.
        let file = ini::Ini::load_from_str_opt(&text, options)
            .map_err(|error| failure!("{}: line {} cannot be read", path.display(), error.line))?;
        for (section, pairs) in file.iter().filter_map(|(name, pairs)| Some((name?, pairs))) {
            let key = |key: &str| {
                format!(
                    "{section}.{}",
                    key.trim_start_matches("--").to_lowercase().replace('_', "-")
                )
            };
            values.extend(pairs.iter().map(|(name, value)| (key(name), value.trim().to_owned())));
        }
    }
    let from_variable =
        |key: &str| variable(&format!("PIP_{}", key.to_uppercase().replace('-', "_")));
    let get = |key: &str| {
        let in_files = || {
            ["install", "global"].iter().find_map(|it| values.get(&format!("{it}.{key}")).cloned())
        };
        from_variable(key).or_else(in_files).filter(|it| !it.is_empty())
    };
    Ok(Settings {
        installer: Installer::Pip,
        index: get("index-url"),
        extra_indexes: words(get("extra-index-url")),
        has_no_index: is_on(get("no-index")),
        is_from_variable: from_variable("index-url").or(from_variable("extra-index-url")).is_some(),
        proxy: get("proxy"),
        certificates: get("cert").map(expanded),
        client_certificate: get("client-cert").map(expanded),
        trusted_hosts: words(get("trusted-host")),
        timeout: seconds(get("timeout").or_else(|| get("default-timeout"))),
        retries: get("retries").and_then(|it| it.parse().ok()),
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct UvFile {
    index: Vec<UvIndex>,
    index_url: Option<String>,
    extra_index_url: Vec<String>,
    no_index: bool,
    allow_insecure_host: Vec<String>,
    pip: Option<Box<UvFile>>,
    /// The way to the settings in `pyproject.toml`.
    tool: Option<Box<UvFile>>,
    uv: Option<Box<UvFile>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UvIndex {
    name: Option<String>,
    url: String,
    default: bool,
    explicit: bool,
}

impl UvIndex {
    /// Reads `URL` or `NAME=URL`.
    fn parse(text: &str, default: bool) -> Self {
        let (name, url) = text.split_once('=').filter(|it| !it.0.contains(':')).unzip();
        Self {
            name: name.map(Into::into),
            url: url.unwrap_or(text).into(),
            default,
            explicit: false,
        }
    }

    /// With the credentials that variables give for its name.
    fn address(&self) -> String {
        let with_credentials = || {
            let name = self
                .name
                .as_ref()?
                .to_uppercase()
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let [user, password] =
                ["USERNAME", "PASSWORD"].map(|it| variable(&format!("UV_INDEX_{name}_{it}")));
            let mut url =
                url::Url::parse(&self.url).ok().filter(|_| user.is_some() || password.is_some())?;
            let escape = |text: Option<String>| text.unwrap_or_default().replace('%', "%25");
            url.set_username(&escape(user)).and(url.set_password(Some(&escape(password)))).ok()?;
            Some(url.into())
        };
        with_credentials().unwrap_or_else(|| self.url.clone())
    }
}

fn uv_file(path: &Path) -> Result<Option<UvFile>> {
    let Some(text) = text_of(path)? else { return Ok(None) };
    let file: UvFile = toml::from_str(&text).or_else(|error| {
        let line = text[..error.span().map_or(0, |it| it.start)].matches('\n').count() + 1;
        fail!("{}: line {line} cannot be read", path.display())
    })?;
    Ok(if path.ends_with("pyproject.toml") {
        file.tool.and_then(|it| it.uv).map(|it| *it)
    } else {
        Some(file)
    })
}

/// The first outranks the later.
fn uv_files() -> Result<Vec<UvFile>> {
    if let Some(path) = variable("UV_CONFIG_FILE") {
        return Ok(uv_file(Path::new(&path))?.into_iter().collect());
    }
    if is_on(variable("UV_NO_CONFIG")) {
        return Ok(Vec::new());
    }
    let here = env::current_dir().unwrap_or_default();
    let projects =
        here.ancestors().flat_map(|it| ["uv.toml", "pyproject.toml"].map(|name| it.join(name)));
    // Like uv, pass over a pyproject.toml that is someone else's trouble.
    let read = |path: PathBuf| {
        uv_file(&path).transpose().filter(|it| it.is_ok() || path.ends_with("uv.toml"))
    };
    let (system, user) = config_files("uv/uv.toml");
    let others = user.into_iter().chain(system).chain(["/etc/uv/uv.toml".into()]);
    projects.filter_map(read).take(1).chain(others.filter_map(read)).collect()
}

fn of_uv() -> Result<Settings> {
    let named = |names: [&str; 2], default| {
        let texts = names.into_iter().flat_map(|it| words(variable(it)));
        texts.map(|it| UvIndex::parse(&it, default)).collect::<Vec<_>>()
    };
    let mut indexes = named(["UV_INDEX", "UV_EXTRA_INDEX_URL"], false);
    indexes.extend(named(["UV_DEFAULT_INDEX", "UV_INDEX_URL"], true));
    let mut settings = Settings {
        installer: Installer::Uv,
        is_from_variable: !indexes.is_empty(),
        client_certificate: variable("SSL_CLIENT_CERT").map(expanded),
        trusted_hosts: words(variable("UV_INSECURE_HOST")),
        timeout: seconds(variable("UV_HTTP_TIMEOUT")),
        retries: variable("UV_HTTP_RETRIES").and_then(|it| it.parse().ok()),
        ..Settings::default()
    };
    for file in uv_files()?
        .into_iter()
        .flat_map(|mut file| [file.pip.take().map(|it| *it), Some(file)])
        .flatten()
    {
        indexes.extend(file.index.into_iter().filter(|it| !it.explicit));
        indexes.extend(file.extra_index_url.iter().map(|it| UvIndex::parse(it, false)));
        indexes.extend(file.index_url.map(|it| UvIndex::parse(&it, true)));
        settings.has_no_index |= file.no_index;
        settings.trusted_hosts.extend(file.allow_insecure_host);
    }
    settings.index = indexes.iter().find(|it| it.default).map(UvIndex::address);
    settings.extra_indexes =
        indexes.iter().filter(|it| !it.default).map(UvIndex::address).collect();
    Ok(settings)
}

impl Settings {
    /// The indexes are those of whichever program has any set; the rest is taken from both.
    pub fn here() -> Result<Self> {
        let claim = |it: &Self| {
            (
                it.is_from_variable,
                it.index.is_some() || !it.extra_indexes.is_empty() || it.has_no_index,
            )
        };
        let (pip, uv) = (of_pip()?, of_uv()?);
        let (first, second) = if claim(&uv) > claim(&pip) { (uv, pip) } else { (pip, uv) };
        let bundle =
            || variable("REQUESTS_CA_BUNDLE").or_else(|| variable("CURL_CA_BUNDLE")).map(expanded);
        Ok(Self {
            proxy: first.proxy.or(second.proxy),
            certificates: first.certificates.or(second.certificates).or_else(bundle),
            client_certificate: first.client_certificate.or(second.client_certificate),
            trusted_hosts: [first.trusted_hosts, second.trusted_hosts].concat(),
            timeout: first.timeout.or(second.timeout),
            retries: first.retries.or(second.retries),
            ..first
        })
    }

    /// In the order in which they are asked.
    pub fn indexes(&self) -> Vec<&str> {
        let mut all: Vec<_> = self.extra_indexes.iter().map(String::as_str).collect();
        let at = if self.installer == Installer::Uv { all.len() } else { 0 };
        all.insert(at, self.index.as_deref().unwrap_or(DEFAULT_INDEX));
        all
    }
}
