//! uv's settings as `uv.toml` and `pyproject.toml` hold them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Source, text_of, variable};
use crate::{Result, fail};

/// Keys with `index` in them that have no bearing on where a package is first looked for.
const HARMLESS_KEYS: [&str; 2] = ["emit-index-url", "emit-index-annotation"];
/// The same for the keys of one index.
const HARMLESS_INDEX_KEYS: [&str; 4] =
    ["cache-control", "exclude-newer", "hash-algorithm", "publish-url"];
/// uv knows that this host answers 403 for a package that it does not have.
const PYTORCH_HOST: &str = "download.pytorch.org";

/// A `uv.toml`, the `[tool.uv]` of a `pyproject.toml`, or the `pip` table of either.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Table {
    pub index: Vec<Index>,
    pub index_url: Option<String>,
    pub extra_index_url: Vec<String>,
    pub find_links: Vec<String>,
    pub index_strategy: Option<String>,
    pub no_index: Option<bool>,
    pub offline: Option<bool>,
    pub no_sources: Option<bool>,
    pub torch_backend: Option<String>,
    pub allow_insecure_host: Vec<String>,
    pub http_proxy: Option<String>,
    pub https_proxy: Option<String>,
    pub no_proxy: Option<Vec<String>>,
    pub pip: Option<Box<Table>>,
    pub sources: BTreeMap<String, toml::Value>,
    pub workspace: Option<Workspace>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

/// Each is a list of patterns for folders.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workspace {
    pub members: Vec<String>,
    pub exclude: Vec<String>,
}

/// One `[[index]]`, or an address from another setting.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Index {
    pub name: Option<String>,
    url: String,
    pub default: bool,
    pub explicit: bool,
    format: Option<String>,
    authenticate: Option<String>,
    ignore_error_codes: Option<Vec<u16>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
    /// What to call it in a message. Its address may hold a password.
    #[serde(skip)]
    label: String,
}

pub struct File {
    pub path: PathBuf,
    pub table: Table,
}

impl Table {
    /// Whether it has a key that bears on which release is chosen.
    pub fn limits_versions(&self) -> bool {
        let starts = ["constraint-", "exclude-newer", "override-", "prerelease", "resolution"];
        self.others.keys().any(|key| starts.iter().any(|start| key.starts_with(start)))
    }
}

impl Index {
    /// Reads `URL` or `NAME=URL`.
    pub fn parse(text: &str, default: bool, label: String) -> Self {
        let (name, url) = text.split_once('=').filter(|(name, _)| !name.contains(':')).unzip();
        let (name, url) = (name.map(Into::into), url.unwrap_or(text).into());
        Self { name, url, default, label, ..Self::default() }
    }

    /// With the credentials that variables give for its name.
    pub fn source(&self) -> Result<Source> {
        let label = &self.label;
        if let Some(key) = self.others.keys().find(|key| !HARMLESS_INDEX_KEYS.contains(&&***key)) {
            return fail!("{label} has the key {key}, which cuready does not know");
        }
        if self.format.as_ref().is_some_and(|format| format != "simple") {
            return fail!("{label} is a flat list of files, which cuready cannot read");
        }
        let mut source = Source::at(&self.url, label)?;
        let [user, password] = ["USERNAME", "PASSWORD"].map(|part| {
            let name = self.name.as_ref()?.to_uppercase();
            let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
            Some(variable(&format!("UV_INDEX_{name}_{part}"))?.replace('%', "%25"))
        });
        if user.is_some() || password.is_some() {
            // These fail only for an address without a host.
            let _ = source.url.set_username(&user.unwrap_or_default());
            let _ = source.url.set_password(password.as_deref());
        }
        source.needs_credentials = self.authenticate.as_deref() == Some("always");
        match &self.ignore_error_codes {
            Some(codes) => source.statuses_for_absent.extend(codes),
            None if source.url.host_str() == Some(PYTORCH_HOST) => {
                source.statuses_for_absent.push(403);
            }
            None => {}
        }
        Ok(source)
    }
}

fn parse<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    // The parser's own message quotes the line, which may hold a password.
    toml::from_str(text).or_else(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|byte| *byte == b'\n').count() + 1;
        fail!("{}: line {line} cannot be read", path.display())
    })
}

impl Table {
    /// Refuses a key that may name an index in a way that is not followed here, and labels the rest.
    fn check(&mut self, path: &Path) -> Result<()> {
        let may_name_index = |key: &&String| {
            *key == "tool" || (key.contains("index") && !HARMLESS_KEYS.contains(&key.as_str()))
        };
        if let Some(key) = self.others.keys().find(may_name_index) {
            return fail!("{} has the key {key}, which cuready does not know", path.display());
        }
        for (number, index) in (1..).zip(&mut self.index) {
            index.label = format!("index {number} in {}", path.display());
        }
        self.pip.as_mut().map_or(Ok(()), |table| table.check(path))
    }
}

impl File {
    fn new(path: &Path, mut table: Table) -> Result<Self> {
        table.check(path)?;
        Ok(Self { path: path.to_owned(), table })
    }

    /// Reads a `uv.toml`, if it is there.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        text_of(path)?.map(|text| Self::new(path, parse(&text, path)?)).transpose()
    }

    /// Reads the folder's `pyproject.toml`, if it is there and has a `[tool.uv]`.
    pub fn read_project(folder: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Project {
            tool: Option<Tools>,
        }
        #[derive(Deserialize)]
        struct Tools {
            uv: Option<Table>,
        }
        let path = folder.join("pyproject.toml");
        let Some(text) = text_of(&path)? else { return Ok(None) };
        match parse::<Project>(&text, &path) {
            Ok(project) => {
                let table = project.tool.and_then(|tools| tools.uv);
                table.map(|table| Self::new(&path, table)).transpose()
            }
            // A damaged file that never mentions uv holds none of its settings.
            Err(_) if !text.contains("uv") => Ok(None),
            Err(error) => Err(error),
        }
    }
}
