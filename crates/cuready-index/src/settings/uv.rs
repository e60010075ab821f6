//! The settings that uv would use.

use std::collections::{HashMap, HashSet};
use std::env;
use std::path::{Path, PathBuf};

use super::uv_file::{File, Index, Table};
use super::uv_project::{Pin, Project};
use super::{
    Connection, IndexList, Source, Strategy, check_requirements, expanded, seconds, switch,
    system_files, user_file, variable, variables,
};
use crate::{Result, fail, failure};

/// The variables that name indexes, best first, and whether each names the default one.
const INDEX_VARIABLES: [(&str, bool); 4] = [
    ("UV_DEFAULT_INDEX", true),
    ("UV_INDEX", false),
    ("UV_EXTRA_INDEX_URL", false),
    ("UV_INDEX_URL", true),
];
/// The ends of other variables with `INDEX` in their names, which name none to install from.
const HARMLESS_ENDINGS: [&str; 4] = ["_USERNAME", "_PASSWORD", "_STRATEGY", "_PUBLISH_INDEX"];

const VERSION_VARIABLES: [&str; 5] =
    ["UV_CONSTRAINT", "UV_EXCLUDE_NEWER", "UV_OVERRIDE", "UV_PRERELEASE", "UV_RESOLUTION"];

pub struct Settings {
    pub indexes: IndexList,
    pub strategy: Strategy,
    pub pins: Vec<Pin>,
    /// Whether uv picks one of PyTorch's indexes for PyTorch's packages.
    pub has_torch_backend: bool,
    /// Whether a setting bears on the choice of a release, as constraints and `exclude-newer` do.
    pub limits_versions: bool,
    pub trusted_hosts: Vec<String>,
    pub proxy_variables: HashMap<&'static str, String>,
}

fn is_on(name: &str) -> Result<bool> {
    variable(name).map_or(Ok(false), |value| switch(&value, name))
}

fn words(name: &str) -> Vec<String> {
    variable(name).iter().flat_map(|value| value.split_whitespace()).map(str::to_owned).collect()
}

fn indexes_of_variables() -> Result<Vec<Index>> {
    let is_unknown = |name: &str| {
        name.starts_with("UV_")
            && name.contains("INDEX")
            && INDEX_VARIABLES.iter().all(|(known, _)| *known != name)
            && !HARMLESS_ENDINGS.iter().any(|ending| name.ends_with(ending))
    };
    if let Some((name, _)) = variables().find(|(name, value)| is_unknown(name) && !value.is_empty())
    {
        return fail!("{name} is set, which cuready does not know");
    }
    let mut indexes = Vec::new();
    for (name, is_default) in INDEX_VARIABLES {
        let addresses = if is_default { Vec::from_iter(variable(name)) } else { words(name) };
        for address in addresses {
            let index = Index::parse(address.trim(), is_default, name.to_owned());
            // A space in a password cuts an address in two, and the first half can look whole.
            index.source()?;
            indexes.push(index);
        }
    }
    Ok(indexes)
}

fn working_folder() -> Result<PathBuf> {
    let mut folder = PathBuf::from(".");
    folder.extend(variable("UV_WORKING_DIR").or_else(|| variable("UV_WORKING_DIRECTORY")));
    folder.extend(variable("UV_PROJECT"));
    folder.canonicalize().map_err(|error| failure!("uv's folder {}: {error}", folder.display()))
}

/// The first outranks the later.
fn files(project: &Project) -> Result<Vec<File>> {
    if let Some(path) = env::var_os("UV_CONFIG_FILE").filter(|path| !path.is_empty()) {
        let file = File::read(Path::new(&path))?;
        return Ok(vec![file.ok_or_else(|| failure!("UV_CONFIG_FILE names no file"))?]);
    }
    if is_on("UV_NO_CONFIG")? {
        return Ok(Vec::new());
    }
    let nearest = project.root.ancestors().find_map(|folder| {
        let own = File::read(&folder.join("uv.toml")).transpose();
        own.or_else(|| File::read_project(folder).transpose())
    });
    let user = user_file("uv/uv.toml").and_then(|path| File::read(&path).transpose());
    let mut system = system_files("uv/uv.toml").into_iter().chain(["/etc/uv/uv.toml".into()]);
    let system = match is_on("UV_NO_SYSTEM_CONFIG")? {
        true => None,
        false => system.find_map(|path| File::read(&path).transpose()),
    };
    [nearest, user, system].into_iter().flatten().collect()
}

/// uv ranks indexes first by the kind of setting, and only then by the file.
fn indexes_of_tables(tables: &[(&Path, &Table)]) -> Vec<Index> {
    let mut indexes: Vec<_> = tables.iter().flat_map(|(_, table)| table.index.clone()).collect();
    for (path, table) in tables {
        let label = format!("extra-index-url in {}", path.display());
        let extras = table.extra_index_url.iter();
        indexes.extend(extras.map(|address| Index::parse(address, false, label.clone())));
    }
    for (path, table) in tables {
        let label = format!("index-url in {}", path.display());
        indexes.extend(table.index_url.as_ref().map(|address| Index::parse(address, true, label)));
    }
    indexes
}

/// The default index comes last, and an explicit one serves only the packages pinned to it.
fn in_order(mut indexes: Vec<Index>) -> Vec<Result<Source>> {
    let mut names = HashSet::new();
    indexes.retain(|index| index.name.clone().is_none_or(|name| names.insert(name)));
    let default = indexes.iter().find(|index| index.default);
    let asked = indexes.iter().filter(|index| !index.default).chain(default);
    let pypi = default.is_none().then(|| Ok(Source::pypi()));
    asked.filter(|index| !index.explicit).map(Index::source).chain(pypi).collect()
}

fn find_links(tables: &[(&Path, &Table)]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for place in variable("UV_FIND_LINKS").iter().flat_map(|places| places.split(',')) {
        sources.push(Source::flat(place.trim(), Path::new("."), "UV_FIND_LINKS")?);
    }
    for (path, table) in tables {
        let label = format!("find-links in {}", path.display());
        for place in &table.find_links {
            sources.push(Source::flat(place, path.parent().unwrap_or(path), &label)?);
        }
    }
    Ok(sources)
}

fn strategy(tables: &[(&Path, &Table)]) -> Result<Strategy> {
    let of_files = || tables.iter().find_map(|(_, table)| table.index_strategy.clone());
    match variable("UV_INDEX_STRATEGY").or_else(of_files).as_deref() {
        None | Some("first-index" | "first-match") => Ok(Strategy::FirstIndex),
        Some("unsafe-first-match" | "unsafe-any-match") => Ok(Strategy::FirstMatch),
        Some("unsafe-best-match") => Ok(Strategy::BestMatch),
        Some(_) => fail!("uv's index-strategy is one that cuready does not know"),
    }
}

fn proxy_variables(tables: &[(&Path, &Table)]) -> HashMap<&'static str, String> {
    let all = tables.iter().rev().flat_map(|(_, table)| {
        [
            ("http_proxy", table.http_proxy.clone()),
            ("https_proxy", table.https_proxy.clone()),
            ("no_proxy", table.no_proxy.as_ref().map(|hosts| hosts.join(","))),
        ]
    });
    all.filter_map(|(name, value)| Some((name, value?))).collect()
}

pub fn read() -> Result<Settings> {
    for name in ["UV_CONSTRAINT", "UV_OVERRIDE"] {
        words(name).iter().try_for_each(|file| check_requirements(file, name))?;
    }
    let given = indexes_of_variables()?;
    let project = Project::around(&working_folder()?)?;
    let files = files(&project)?;
    let for_pip = files.iter().filter_map(|file| Some((&*file.path, file.table.pip.as_deref()?)));
    let tables: Vec<_> =
        for_pip.chain(files.iter().map(|file| (&*file.path, &file.table))).collect();
    let is_set = |get: fn(&Table) -> Option<bool>| {
        tables.iter().find_map(|(_, table)| get(table)).unwrap_or(false)
    };
    let has_no_index =
        is_set(|table| table.no_index) || is_set(|table| table.offline) || is_on("UV_OFFLINE")?;
    let ignores_pins = has_no_index || is_on("UV_NO_SOURCES")? || is_set(|table| table.no_sources);
    let sources = match has_no_index {
        true => find_links(&tables)?.into_iter().map(Ok).collect(),
        false => {
            let indexes = in_order([given.clone(), indexes_of_tables(&tables)].concat());
            find_links(&tables)?.into_iter().map(Ok).chain(indexes).collect()
        }
    };
    let insecure_hosts = tables.iter().flat_map(|(_, table)| table.allow_insecure_host.clone());
    Ok(Settings {
        indexes: IndexList { sources, is_from_variable: !given.is_empty() },
        strategy: strategy(&tables)?,
        pins: if ignores_pins { Vec::new() } else { project.pins(&given)? },
        has_torch_backend: variable("UV_TORCH_BACKEND").is_some()
            || tables.iter().any(|(_, table)| table.torch_backend.is_some()),
        limits_versions: VERSION_VARIABLES.into_iter().any(|name| variable(name).is_some())
            || tables.iter().any(|(_, table)| table.limits_versions()),
        trusted_hosts: insecure_hosts.collect(),
        proxy_variables: proxy_variables(&tables),
    })
}

/// What uv's variables say of connections.
pub fn connection() -> Connection {
    Connection {
        client_certificate: variable("SSL_CLIENT_CERT").map(expanded),
        trusted_hosts: words("UV_INSECURE_HOST"),
        timeout: variable("UV_HTTP_TIMEOUT").and_then(seconds),
        retries: variable("UV_HTTP_RETRIES").and_then(|count| count.parse().ok()),
        ..Connection::default()
    }
}
