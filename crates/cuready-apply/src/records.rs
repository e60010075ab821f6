//! Which files the installed packages say are theirs.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use crate::layout::{children, name_of, site_packages};

/// One package's list of files. Paths are relative to the environment, and go through no link.
pub struct Record {
    /// The list itself: a wheel's `RECORD`, an egg's `installed-files.txt` or conda's JSON.
    pub path: PathBuf,
    pub files: Vec<PathBuf>,
}

/// The records of an environment. One that cannot be read is left out, as installers do.
pub struct Records {
    pub packages: Vec<Record>,
    /// A folder of a package's files that is a link out of the environment, and where it leads.
    pub escape: Option<(PathBuf, PathBuf)>,
}

#[derive(Default, Deserialize)]
struct CondaRecord {
    #[serde(default)]
    files: Vec<PathBuf>,
}

impl Records {
    pub fn read(prefix: &Path) -> Self {
        let mut resolver = Resolver { prefix, folders: HashMap::new(), escape: None };
        let mut sites = site_packages(prefix);
        sites.retain(|site| site.canonicalize().is_ok());
        sites.sort_by_cached_key(|site| site.canonicalize().ok());
        sites.dedup_by_key(|site| site.canonicalize().ok());
        let folders = sites.into_iter().chain([prefix.join("conda-meta")]);
        let mut packages = Vec::new();
        for entry in folders.flat_map(|folder| children(&folder)).flatten() {
            let Some((path, files)) = listed_files(prefix, &entry) else { continue };
            let files = files.iter().filter_map(|file| resolver.relative(file)).collect();
            packages.extend(resolver.relative(&path).map(|path| Record { path, files }));
        }
        Self { packages, escape: resolver.escape }
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.packages.iter().flat_map(|record| &record.files).map(PathBuf::as_path)
    }
}

/// If `entry` describes a package, the path of its list and the paths in that.
fn listed_files(prefix: &Path, entry: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
    let folder = entry.parent()?;
    let read = |path: &Path| Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned());
    match entry.extension()?.to_str()? {
        "dist-info" => {
            let path = entry.join("RECORD");
            let files = read(&path)?.lines().map(|row| folder.join(first_field(row))).collect();
            Some((path, files))
        }
        "egg-info" => {
            let path = entry.join("installed-files.txt");
            let files = read(&path)?.lines().map(|line| entry.join(line)).collect();
            Some((path, files))
        }
        "json" if name_of(folder) == "conda-meta" => {
            let record: CondaRecord = serde_json::from_str(&read(entry)?).ok()?;
            Some((entry.to_owned(), record.files.iter().map(|file| prefix.join(file)).collect()))
        }
        _ => None,
    }
}

/// The path in a CSV row of a path, a hash and a size. Only the path can hold a comma.
fn first_field(row: &str) -> String {
    let field = row.rsplitn(3, ',').last().unwrap_or(row);
    match field.strip_prefix('"').and_then(|field| field.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => field.to_owned(),
    }
}

struct Resolver<'a> {
    prefix: &'a Path,
    /// Where each folder really is, relative to the environment.
    folders: HashMap<PathBuf, Option<PathBuf>>,
    escape: Option<(PathBuf, PathBuf)>,
}

impl Resolver<'_> {
    /// `None` if the file is outside the environment, or its folder does not exist.
    fn relative(&mut self, file: &Path) -> Option<PathBuf> {
        let (folder, name) = (file.parent()?, file.file_name()?);
        if !self.folders.contains_key(folder) {
            let real = self.resolve(folder);
            self.folders.insert(folder.to_owned(), real);
        }
        Some(self.folders[folder].as_ref()?.join(name))
    }

    fn resolve(&mut self, folder: &Path) -> Option<PathBuf> {
        let real = folder.canonicalize().ok()?;
        let relative = real.strip_prefix(self.prefix).ok().map(Path::to_owned);
        let written = without_dots(folder);
        if relative.is_none() && written.starts_with(self.prefix) {
            self.escape.get_or_insert((written, real));
        }
        relative
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::first_field;

    #[test]
    fn a_path_may_hold_commas_and_quotes() {
        assert_eq!(first_field("a/b.py,sha256=x,12"), "a/b.py");
        assert_eq!(first_field(r#""a,""b"".py",,"#), r#"a,"b".py"#);
    }
}
