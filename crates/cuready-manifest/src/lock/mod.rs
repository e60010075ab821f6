//! Lock files, which name the exact files of every package.

pub mod pylock;
pub mod uv;
mod uv_graph;
mod uv_schema;

use std::collections::BTreeMap;

use pep508_rs::MarkerEnvironment;
use toml::Spanned;

use crate::error::Result;
use crate::file::File;
use crate::location::PYPI;
use crate::manifest::{Manifest, Pin, Strategy};
use crate::marker::Markers;

/// Reads `requires-python`, and refuses a platform that is none of the lock's `environments`.
///
/// Returns whether the lock allows this Python. If not, its markers may contradict each other,
/// which is no error: the caller is to choose another Python.
fn check_platform(
    requires_python: Option<&Spanned<String>>,
    environments: &[Spanned<String>],
    environment: &MarkerEnvironment,
    file: &File,
    manifest: &mut Manifest,
) -> Result<bool> {
    manifest.requires_python =
        requires_python.map(|text| file.parse(text, "a range of Python versions")).transpose()?;
    let python = &environment.python_full_version().version;
    if manifest.requires_python.as_ref().is_some_and(|allowed| !allowed.contains(python)) {
        return Ok(false);
    }
    for marker in environments {
        if Markers::new(environment, &[]).hold(Some(marker.get_ref()), file.at(marker))? {
            return Ok(true);
        }
    }
    let Some(first) = environments.first() else { return Ok(true) };
    let (system, machine) = (environment.sys_platform(), environment.platform_machine());
    Err(file.at(first).error(format!(
        "the lock was made for other platforms than Python {python} on {system} {machine}"
    )))
}

/// Sorts the locked packages, and works out the indexes from where each came from.
///
/// The default index is PyPI if any package is from there, and else the one with most packages.
/// Every other package is pinned, so that a new resolution takes it from the same place.
fn finish(manifest: &mut Manifest) {
    let Manifest { locked, indexes, .. } = manifest;
    locked.sort_by(|a, b| a.name.cmp(&b.name));
    let mut counts = BTreeMap::<&str, usize>::new();
    for index in locked.iter().filter_map(|package| package.index.as_deref()) {
        *counts.entry(index).or_default() += 1;
    }
    let is_pypi = |index: &str| index.trim_end_matches('/') == PYPI;
    // A folder of wheels and a folder laid out as an index look alike here; the first is usual.
    let is_flat = |index: &str| index.starts_with("file:") || index.ends_with(".html");
    let candidates = counts.into_iter().filter(|(index, _)| !is_flat(index));
    let default = candidates.max_by_key(|&(index, count)| (is_pypi(index), count)).unzip().0;
    for package in &*locked {
        if let Some(index) = package.index.clone().filter(|index| Some(&**index) != default) {
            indexes.pins.push(Pin {
                package: package.name.clone(),
                is_flat: is_flat(&index),
                index,
            });
        }
    }
    indexes.default = default.filter(|index| !is_pypi(index)).map(str::to_owned);
    indexes.strategy = Strategy::FirstIndex;
}
