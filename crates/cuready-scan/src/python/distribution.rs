//! One installed distribution: its name, its requirements and its files.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::record::{Record, row_path};
use crate::fault::Result;
use crate::inventory::file_name;
use crate::item::{self, Item, Kind};
use crate::visit::Place;
use crate::window::Window;
use crate::{Package, Progress, folder};

/// The requirements come before the description, though after a licence that can be long.
const MAX_METADATA: usize = 1 << 20;

/// A name in the form in which names are compared (PEP 503).
pub fn normalise(name: &str) -> String {
    let parts: Vec<_> = name.split(['-', '_', '.']).filter(|part| !part.is_empty()).collect();
    parts.join("-").to_lowercase()
}

/// The distribution whose metadata is in `folder`, such as `torch-2.9.1.dist-info`.
pub fn package_at(folder: &str) -> Arc<Package> {
    let stem = file_name(folder).trim_end_matches(".dist-info").trim_end_matches(".egg-info");
    let split = stem
        .match_indices('-')
        .find(|(at, _)| stem[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
    let (name, rest) = stem.split_at(split.map_or(stem.len(), |(at, _)| at));
    let version = rest.split('-').nth(1).map(str::to_owned);
    Arc::new(Package { location: folder.to_owned(), name: normalise(name), version })
}

/// A name with the extras asked of it. Versions and markers do not matter: what is installed does.
pub struct Requirement {
    pub name: String,
    pub extras: Vec<String>,
}

impl Requirement {
    /// Reads the start of `name[extra,extra] ...`, and gives the rest.
    fn parse(text: &str) -> Option<(Self, &str)> {
        let len = text
            .find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))
            .unwrap_or(text.len());
        let (name, rest) = text.split_at(len);
        let (extras, rest) = rest
            .trim_start()
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
            .unwrap_or(("", rest));
        let extras = extras
            .split(',')
            .map(|extra| normalise(extra.trim()))
            .filter(|extra| !extra.is_empty());
        name.starts_with(char::is_alphanumeric)
            .then(|| (Self { name: normalise(name), extras: extras.collect() }, rest))
    }

    /// `None` if the target can only be a path.
    pub fn from_target(target: &str) -> Option<Self> {
        Self::parse(target).filter(|(_, rest)| rest.is_empty()).map(|(requirement, _)| requirement)
    }
}

/// Nothing records which extras were installed, so those that bring GPU support are always
/// followed: `jax[cuda13]`, `cupy[ctk]`, `tensorflow[and-cuda]`.
fn is_gpu_extra(extra: &str) -> bool {
    let is_release =
        |part: &str| part.strip_prefix("cu").is_some_and(|digits| digits.parse::<u32>().is_ok());
    extra
        .split('-')
        .any(|part| part.starts_with("cuda") || part == "gpu" || part == "ctk" || is_release(part))
}

/// The extras that a marker such as `os_name == "posix" and extra == "gpu"` names.
fn extras_in(marker: &str) -> Vec<String> {
    let values =
        marker.split("extra").skip(1).filter_map(|rest| rest.trim_start().strip_prefix("=="));
    values.filter_map(|value| value.split(['"', '\'']).nth(1)).map(normalise).collect()
}

/// The requirements in the text of a `METADATA` file.
fn required(metadata: &str) -> impl Iterator<Item = &str> {
    let lines = metadata.lines().take_while(|line| !line.is_empty());
    lines.filter_map(|line| Some(line.strip_prefix("Requires-Dist:")?.trim()))
}

/// `None` unless this is the `METADATA` of a wheel that is in no other archive.
pub fn read_requirements(window: &mut Window, place: Place) -> Result<Option<Vec<String>>> {
    let stem = place.path.strip_suffix(".dist-info/METADATA").and_then(|it| it.rsplit_once('!'));
    if place.depth != 1 || stem.is_none_or(|(_, stem)| stem.contains('/')) {
        return Ok(None);
    }
    let text = String::from_utf8_lossy(window.peek(MAX_METADATA)?);
    Ok(Some(required(&text).map(str::to_owned).collect()))
}

pub struct Distribution {
    pub package: Arc<Package>,
    metadata: PathBuf,
}

impl Distribution {
    /// The distributions in one folder of the search path.
    pub fn list(folder: &Path) -> Vec<Self> {
        let mut paths: Vec<_> = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        paths.retain(|path| {
            path.extension().is_some_and(|ending| ending == "dist-info" || ending == "egg-info")
        });
        paths.sort();
        paths
            .into_iter()
            .map(|metadata| Self { package: package_at(&metadata.to_string_lossy()), metadata })
            .collect()
    }

    fn text(&self, name: &str) -> Option<String> {
        let path = self.metadata.join(name);
        let bytes = path.is_file().then(|| fs::read(path).ok())??;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    fn site(&self) -> &Path {
        self.metadata.parent().unwrap_or(&self.metadata)
    }

    /// What it requires when installed with these extras.
    pub fn requirements(&self, extras: &[String]) -> Vec<Requirement> {
        let metadata = self.text("METADATA").or_else(|| self.text("PKG-INFO")).unwrap_or_default();
        required(&metadata)
            .filter_map(Requirement::parse)
            .filter(|(_, rest)| {
                let needed = extras_in(rest.split_once(';').map_or("", |(_, marker)| marker));
                needed.is_empty()
                    || needed.iter().any(|extra| extras.contains(extra) || is_gpu_extra(extra))
            })
            .map(|(requirement, _)| requirement)
            .collect()
    }

    /// Its files and folders, relative to the folder that it is installed in.
    fn contents(&self) -> Vec<String> {
        match (self.text("RECORD"), self.text("top_level.txt")) {
            (Some(record), _) => record.lines().filter_map(row_path).collect(),
            (None, Some(names)) => names.split_whitespace().map(str::to_owned).collect(),
            (None, None) => vec![self.package.name.replace('-', "_")],
        }
    }

    /// Whether `import name` would load its files.
    pub fn provides(&self, name: &str) -> bool {
        self.contents().iter().any(|path| path.split(['/', '.']).next() == Some(name))
    }

    /// The source folder of a `pip install -e`, where its extensions are built in place.
    fn editable_source(&self) -> Option<PathBuf> {
        let origin: serde_json::Value =
            serde_json::from_str(&self.text("direct_url.json")?).ok()?;
        let path = origin["url"]
            .as_str()?
            .strip_prefix("file://")
            .filter(|_| origin["dir_info"]["editable"] == true)?;
        let source = PathBuf::from(path.replace("%20", " "));
        // The package's own folder, if it can be found: the checkout may hold a whole environment.
        let names =
            self.text("top_level.txt").unwrap_or_else(|| self.package.name.replace('-', "_"));
        let candidates = names
            .split_whitespace()
            .flat_map(|name| ["", "src", "python"].map(|base| source.join(base).join(name)));
        candidates.into_iter().find(|path| path.is_dir()).or(Some(source))
    }

    pub fn scan(&self, progress: &Progress) -> Vec<Item> {
        let paths = self
            .contents()
            .into_iter()
            .map(|path| resolve(self.site(), &path))
            .chain(self.editable_source());
        let mut items: Vec<_> = paths
            .collect::<Vec<_>>()
            .into_par_iter()
            .with_max_len(1)
            .flat_map_iter(|path| match path.metadata() {
                Ok(metadata) if metadata.is_dir() => {
                    folder::scan(&path, Some(Arc::clone(&self.package)), progress)
                }
                Ok(metadata) if !metadata.is_file() => Vec::new(),
                // Slim images delete tests and byte code that the record still lists.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
                _ => folder::scan_file(&path, progress),
            })
            .filter(|item| !matches!(item.kind, Kind::Record(_)))
            .collect();
        items.iter_mut().for_each(|item| item.package = None);
        items.push(Item::new(
            &self.package.location,
            Kind::Record(Record::naming(Arc::clone(&self.package))),
        ));
        item::claim(&mut items, &self.package);
        items
    }
}

/// Joins a recorded path, which reaches scripts through `../../../bin`, without those steps.
fn resolve(site: &Path, recorded: &str) -> PathBuf {
    let mut path = site.to_owned();
    for part in Path::new(recorded).components() {
        if part != Component::ParentDir || path.file_name().is_none() || !path.pop() {
            path.push(part);
        }
    }
    path
}
