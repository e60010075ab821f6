//! Reads requirement files, projects and lock files.
//!
//! [`read`] turns a `requirements.txt`, `pyproject.toml`, `uv.lock`, `pylock.toml` or
//! `environment.yml` into a [`Manifest`] for one platform. It builds nothing, runs nothing and
//! does not use the network. Whatever would have to be built is listed as [`Skipped`].

mod conda;
mod dependency;
mod error;
mod extras;
mod file;
mod format;
mod location;
mod lock;
mod manifest;
mod marker;
mod pip;
mod pyproject;
mod redact;

use std::path::Path;

use pep508_rs::{MarkerEnvironment, Requirement};

pub use self::error::Error;
use self::error::Result;
use self::file::File;
pub use self::format::Format;
pub use self::manifest::{
    Conda, Indexes, Locked, Manifest, Pin, SkipReason, Skipped, Strategy, Wheel,
};

/// Whether the name alone shows that this is a list of packages, such as `requirements-dev.txt`
/// or `pyproject.toml[cu128]`. The file is not opened.
pub fn is_manifest(path: &Path) -> bool {
    Format::by_name(extras::split(path).0).is_some()
}

/// Reads a requirement in PEP 508's form, as a package's metadata or the user gives it.
pub fn parse_requirement(text: &str) -> Option<Requirement> {
    // The parser panics at a name or an extra that ends in a separator, such as `a_>1`.
    dependency::split_name(text.trim_start())?;
    text.parse().ok()
}

/// The file that an argument names, without any extras.
pub fn path_of(argument: &Path) -> &Path {
    if argument.exists() { argument } else { extras::split(argument).0 }
}

/// Reads a file for the platform and the Python that `markers` describe.
///
/// The format is told by the file's name, else by its extension, and is else pip's. A path such
/// as `pyproject.toml[cu128,audio]` chooses extras.
///
/// A Python that the file rules out is no error, so that the caller can choose another: it must
/// check [`Manifest::requires_python`], and then read the file again.
pub fn read(path: &Path, markers: &MarkerEnvironment) -> Result<Manifest> {
    let (path, extras) = if path.exists() { (path, "") } else { extras::split(path) };
    let extras = extras::parse(extras, path)?;
    let file = File::open(path)?;
    let format = Format::of(path)?;
    let mut manifest = Manifest { format, ..Manifest::default() };
    match format {
        Format::Requirements => pip::read(&file, markers, &mut manifest)?,
        Format::Pyproject => pyproject::read(&file, markers, &extras, &mut manifest)?,
        Format::UvLock => lock::uv::read(&file, markers, &extras, &mut manifest)?,
        Format::Pylock => lock::pylock::read(&file, markers, &extras, &mut manifest)?,
        Format::CondaEnvironment => conda::read(&file, markers, &mut manifest)?,
    }
    manifest.remove_repeats();
    extras::check_exist(&extras, &manifest.extras, path)?;
    Ok(manifest)
}
