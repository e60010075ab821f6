//! Files and folders on disk.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use cuready_model::inventory::Package;
use cuready_model::path::path_text;

use crate::item::{self, Item, Kind};
use crate::region::DiskFile;
use crate::window::Window;
use crate::{Progress, target, visit};

/// How the programs and libraries of this system start.
const LOADABLE: &[u8] = if cfg!(windows) { b"MZ" } else { b"\x7fELF" };

/// Scans one file among others. Anything but a regular file holds nothing.
pub fn scan_file(path: &Path, progress: &Progress) -> Vec<Item> {
    scan_file_with(path, progress, visit::top)
}

/// Scans a file that was named as a target.
pub fn scan_target_file(path: &Path, progress: &Progress) -> Vec<Item> {
    scan_file_with(path, progress, |window, name, len| target::read(window, name, len, Some(path)))
}

fn scan_file_with(
    path: &Path,
    progress: &Progress,
    read: impl FnOnce(Window, &str, u64) -> Vec<Item>,
) -> Vec<Item> {
    let name = path_text(path);
    let file = match DiskFile::open(path, progress) {
        Ok(Some(file)) => file,
        Ok(None) => return Vec::new(),
        Err(error) => return vec![Item::problem(&name, error.into())],
    };
    let mut window = Window::over_region(file.region());
    let is_loadable = window.peek(visit::HEAD_LEN).is_ok_and(|head| head.starts_with(LOADABLE));
    let mut items = read(window, &name, file.region().len());
    let whole = (!items.is_empty()).then(|| file.check_whole());
    items.extend(is_loadable.then(|| Item::new(&name, Kind::Loadable)));
    match whole {
        Some(Err(fault)) => vec![Item::problem(&name, fault)],
        _ => items,
    }
}

/// Scans a folder, whose files belong to `package` if one is given.
///
/// Symbolic links are followed last, and only to places not yet seen. That ends loops, and
/// reports each file once under its real name.
pub fn scan(root: &Path, package: Option<Arc<Package>>, progress: &Progress) -> Vec<Item> {
    let walk =
        Walk { progress, items: Mutex::default(), links: Mutex::default(), seen: Mutex::default() };
    let real_root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
    let package = package.or_else(|| enclosing_package(&real_root));
    let mut round = vec![(root.to_owned(), package)];
    lock(&walk.seen).insert(real_root.clone());
    while !round.is_empty() {
        rayon::scope(|scope| {
            for (path, package) in round {
                let walk = &walk;
                scope.spawn(move |scope| match path.is_dir() {
                    true => walk.folder(scope, &path, package),
                    false => walk.add(scan_file(&path, progress), package.as_ref()),
                });
            }
        });
        round = std::mem::take(&mut *lock(&walk.links));
        round.sort();
        round.retain(|(link, _)| walk.is_new(link, &real_root));
    }
    walk.items.into_inner().unwrap_or_else(PoisonError::into_inner)
}

pub const PACKAGE_MARKER: &str = "__init__.py";

/// The Python package that a folder such as `torch/lib` is part of.
fn enclosing_package(folder: &Path) -> Option<Arc<Package>> {
    let package =
        folder.ancestors().skip(1).find(|folder| folder.join(PACKAGE_MARKER).is_file())?;
    Some(Package::at(&path_text(package)))
}

fn is_kernel_tree(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/sys")
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

type Owned = (PathBuf, Option<Arc<Package>>);

struct Walk<'a> {
    progress: &'a Progress,
    items: Mutex<Vec<Item>>,
    links: Mutex<Vec<Owned>>,
    seen: Mutex<BTreeSet<PathBuf>>,
}

impl Walk<'_> {
    fn add(&self, mut items: Vec<Item>, package: Option<&Arc<Package>>) {
        if !items.is_empty() {
            package.inspect(|package| item::claim(&mut items, package));
            lock(&self.items).append(&mut items);
        }
    }

    /// Whether a link leads somewhere that is neither scanned already nor above the root.
    fn is_new(&self, link: &Path, root: &Path) -> bool {
        let Ok(real) = link.canonicalize() else {
            return false;
        };
        let mut seen = lock(&self.seen);
        let wanted =
            (real.is_file() || real.is_dir()) && !root.starts_with(&real) && !is_kernel_tree(&real);
        wanted && !real.ancestors().any(|place| seen.contains(place)) && seen.insert(real)
    }

    fn folder<'s>(&'s self, scope: &rayon::Scope<'s>, path: &Path, package: Option<Arc<Package>>) {
        let entry = |entry: io::Result<fs::DirEntry>| {
            entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))
        };
        let entries = match fs::read_dir(path)
            .and_then(|list| list.map(entry).collect::<io::Result<Vec<_>>>())
        {
            Ok(entries) => entries,
            Err(error) => {
                return self
                    .add(vec![Item::problem(&path_text(path), error.into())], package.as_ref());
            }
        };
        let is_package = || entries.iter().any(|(path, _)| path.ends_with(PACKAGE_MARKER));
        let package = package.or_else(|| is_package().then(|| Package::at(&path_text(path))));
        // Each folder is spawned and not waited for. A waiting thread would take on other folders, and its stack would grow.
        for (path, kind) in entries {
            if kind.is_file() {
                let package = package.clone();
                scope.spawn(move |_| self.add(scan_file(&path, self.progress), package.as_ref()));
            } else if kind.is_symlink() {
                lock(&self.links).push((path, package.clone()));
            } else if kind.is_dir() && !is_kernel_tree(&path) {
                let package = package.clone();
                scope.spawn(move |scope| self.folder(scope, &path, package));
            }
        }
    }
}
