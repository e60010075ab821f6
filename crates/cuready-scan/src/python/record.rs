//! `RECORD`, the list of a distribution's files.

use std::io::{BufRead, Read};
use std::sync::Arc;

use super::distribution::package_at;
use crate::Package;
use crate::fault::{Fault, Result};
use crate::inventory::file_name;
use crate::item::path_hash;
use crate::window::Window;

const MAX_LINE: u64 = 16 << 10;
const MAX_LINES: usize = 1 << 20;

/// Which files belong to a distribution.
#[derive(Clone)]
pub struct Record {
    pub package: Arc<Package>,
    /// What the paths are relative to, with its final `/` or `!`.
    pub root: String,
    files: Vec<u64>,
}

/// The path in one of a `RECORD`'s rows of `path,hash,size`.
pub fn row_path(row: &str) -> Option<String> {
    let path = match row.strip_prefix('"') {
        Some(quoted) => quoted.rsplit_once('"')?.0.replace("\"\"", "\""),
        None => row.split(',').next()?.trim_end().to_owned(),
    };
    Some(path).filter(|path| !path.is_empty())
}

impl Record {
    /// A distribution whose files are claimed already.
    pub fn naming(package: Arc<Package>) -> Self {
        Self { package, root: String::new(), files: Vec::new() }
    }

    /// `None` if the path is not that of a `RECORD`.
    pub fn read(window: &mut Window, path: &str) -> Result<Option<Self>> {
        let Some(folder) =
            path.strip_suffix("/RECORD").filter(|folder| folder.ends_with(".dist-info"))
        else {
            return Ok(None);
        };
        let mut files = Vec::new();
        let mut row = Vec::new();
        for _ in 0..MAX_LINES {
            row.clear();
            let at = window.position();
            if window
                .take(MAX_LINE)
                .read_until(b'\n', &mut row)
                .map_err(|error| Fault::at(at, error))?
                == 0
            {
                break;
            }
            files.extend(row_path(&String::from_utf8_lossy(&row)).map(|path| path_hash(&path)));
        }
        files.sort_unstable();
        let root = folder[..folder.len() - file_name(folder).len()].to_owned();
        Ok(Some(Self { package: package_at(folder), root, files }))
    }

    /// Whether it lists the file at this path below its root, or the archive that holds it.
    pub fn lists(&self, path: &str) -> bool {
        let file = path.split('!').next().unwrap_or(path);
        // All of a wheel is its distribution's, even what a repair tool forgot to list.
        let is_wheel = self.root.ends_with(".whl!");
        is_wheel || self.files.binary_search(&path_hash(file)).is_ok()
    }
}
