//! Reads files, folders, archives and installed Python packages to an [`Inventory`] of their GPU
//! code. It decides nothing, writes nothing and runs nothing that it reads.
//!
//! Every input is either a region of a file, where reading can skip ahead, or a stream out of a
//! decompressor. Both go through one forward reader, so they give the same results.

mod added_folders;
mod archive;
mod binary;
mod budget;
mod dll_linkage;
mod fault;
mod folder;
mod image_stream;
mod item;
mod layers;
mod linkage;
mod linked_code;
mod progress;
mod python;
mod refusal;
mod region;
mod target;
mod unopened;
mod visit;
mod window;

use std::io::{self, Read};
use std::path::Path;

pub use archive::Codec;
pub use archive::zip_remote::Ranges;
pub use binary::{Piece, Site, pieces};
pub use image_stream::ScannedLayer;
pub use layers::is_file_system;
pub use linkage::{find_linked, library_folders, linked_file};
pub use linked_code::add_linked_code;
pub use progress::Progress;
pub use python::{Environment, Installed, Interpreter, NotAnEnvironment, ask_python, row_path};
pub use rawzip::ReaderAt;

use cuready_model::inventory::Inventory;
use cuready_model::path::path_text;
use cuready_model::target::{InstalledPackage, Target};

use crate::budget::Budget;
use crate::fault::Fault;
use crate::item::Item;
use crate::region::Region;
use crate::visit::Place;
use crate::window::Window;

/// The expansion limit for a stream, whose size is not known, is that of a file this large.
const ASSUMED_STREAM_LEN: u64 = 16 << 30;

/// Reads a command-line argument as a target, asking the file system whether it is a path.
pub fn parse_target(argument: &Path) -> Target {
    Target::parse(argument, argument.exists())
}

/// Scans a file or a folder or, if no such path exists, the package of that name in `python`.
pub fn scan(argument: &Path, python: &Environment, progress: &Progress) -> Inventory {
    match parse_target(argument) {
        Target::Installed(package) => scan_installed(&package, python, progress),
        _ => scan_path(argument, progress),
    }
}

/// Scans a file or a folder, on the current rayon pool.
///
/// A file that only names or starts programs, such as `requirements.txt`, is reported as a problem
/// when it is the target itself, and is passed over inside a folder or an archive.
pub fn scan_path(path: &Path, progress: &Progress) -> Inventory {
    let items = match path.metadata() {
        Ok(metadata) if metadata.is_dir() => {
            let mut items = folder::scan(path, None, progress);
            items.extend(python::scan_editables_outside(path, &items, progress));
            Ok(items)
        }
        Ok(metadata) if metadata.is_file() => Ok(folder::scan_target_file(path, progress)),
        Ok(_) => {
            Err(Fault::new("not a regular file or a folder (to read a pipe, give - as the target)"))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Fault::new("no such file or folder"))
        }
        Err(error) => Err(error.into()),
    };
    inventory_or_problem(&path_text(path), items)
}

/// Scans an installed package and the packages that it requires, on the current rayon pool.
pub fn scan_installed(
    package: &InstalledPackage,
    python: &Environment,
    progress: &Progress,
) -> Inventory {
    inventory_or_problem(&package.argument, python.scan(&package.name, &package.extras, progress))
}

fn inventory_or_problem(name: &str, items: Result<Vec<Item>, Fault>) -> Inventory {
    item::finish(name, items.unwrap_or_else(|fault| vec![Item::problem(name, fault)]))
}

/// Whether a file holds any of these names, as a library does those of its kernels.
pub fn holds_any(path: &Path, names: &[&str]) -> bool {
    let search = || {
        let searcher = aho_corasick::AhoCorasick::new(names).ok()?;
        searcher.stream_find_iter(std::fs::File::open(path).ok()?).next()?.ok()
    };
    !names.is_empty() && search().is_some()
}

/// Scans a stream, such as standard input, which reports will call `name`.
pub fn scan_stream(name: &str, stream: &mut dyn Read) -> Inventory {
    item::finish(
        name,
        target::read(Window::over_stream(stream, None), name, ASSUMED_STREAM_LEN, None),
    )
}

/// Scans a zip that is costly to read, asking only for the members that can hold GPU code.
pub fn scan_remote_zip(name: &str, source: &dyn Ranges) -> Inventory {
    let budget = Budget::for_file(source.size());
    let items = archive::zip_remote::read(source, Place::top(name, &budget));
    inventory_or_problem(name, budget.check().and(items))
}

/// Scans an open regular file, which reports will call `name`.
pub fn scan_open(name: &str, file: &std::fs::File) -> io::Result<Inventory> {
    Ok(scan_source(name, &rawzip::FileReader::from(file.try_clone()?), file.metadata()?.len()))
}

/// Scans the file at the path `name`, whose `len` bytes are read through `source`.
pub fn scan_source(name: &str, source: &(dyn ReaderAt + Sync), len: u64) -> Inventory {
    let window = Window::over_region(Region::new(source, len));
    item::finish(name, target::read(window, name, len, Some(Path::new(name))))
}

/// Scans a file that is already in memory.
pub fn scan_bytes(name: &str, bytes: &[u8]) -> Inventory {
    let len = bytes.len() as u64;
    item::finish(name, target::read(Window::over_region(Region::new(&bytes, len)), name, len, None))
}
