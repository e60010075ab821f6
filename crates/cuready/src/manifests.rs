//! Files that name packages, such as `requirements.txt`: reading them, and scanning what they would install.

use std::path::{Path, PathBuf};

use cuready_arch::CudaVersion;
use cuready_diagnose::find::Member;
use cuready_finding::Installer;
use cuready_index::{Index, Options, Platform, Python};
use cuready_manifest::{Format, Manifest};
use cuready_model::inventory::{Inventory, Unopened};
use cuready_resolve::{Resolver, Uv, conda, members_of_file};

use crate::error::{Error, Result};

/// The minor releases of Python 3 among which one is chosen for a file that rules out the active one.
const PYTHONS: std::ops::RangeInclusive<u64> = 7..=15;

/// Reads the files, and adds their indexes to the options. If they rule out the active Python and
/// the user has named none, the options get the nearest that they allow.
pub fn read(paths: &[PathBuf], options: &mut Options) -> Result<Vec<Manifest>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let read_all = |platform: &Platform| -> Result<Vec<_>> {
        paths.iter().map(|path| Ok(cuready_manifest::read(path, &platform.markers())?)).collect()
    };
    let on = |python| Platform::or_here(python, options.system.clone());
    let platform = on(options.python);
    let mut files = read_all(&platform)?;
    let ranges: Vec<_> = (paths.iter().zip(&files))
        .filter_map(|(path, file)| Some((path.clone(), file.requires_python.as_ref()?.to_string())))
        .collect();
    let against = |platform: &Platform| {
        ranges.iter().find(|(_, range)| !platform.satisfies(Some(range))).cloned()
    };
    if let (Some((path, allowed)), Python::Three(active, ..)) =
        (against(&platform), platform.python())
    {
        if options.python.is_some() {
            return Err(Error::PythonNotAllowed { path, allowed });
        }
        let mut minors: Vec<_> = PYTHONS.collect();
        minors.sort_by_key(|minor| minor.abs_diff(active));
        // A range such as `==3.10.4` allows only that patch.
        let named = allowed.trim_start_matches('=').parse().ok();
        let mut pythons =
            minors.iter().filter_map(|minor| format!("3.{minor}").parse().ok()).chain(named);
        let python = pythons.find(|python| against(&on(Some(*python))).is_none());
        let python = python.ok_or(Error::NoPythonAllowed { path, allowed })?;
        files = read_all(&on(Some(python)))?;
        options.python = Some(python);
    }
    for file in &files {
        options.from_file.add(&file.indexes);
    }
    Ok(files)
}

/// The Python that uv is to use as its interpreter.
pub fn active_python() -> Option<PathBuf> {
    cuready_os::python::interpreter(cuready_index::python_prefix()?.as_ref())
}

/// The installer that commands are written for. An environment that uv made has no pip.
pub fn installer(index: &Index, files: &[Manifest]) -> Installer {
    let is_made_by_uv =
        |prefix: String| cuready_os::python::venv_setting(prefix.as_ref(), "uv").is_some();
    let is_uv = index.installer() == Installer::Uv
        || cuready_index::python_prefix().is_some_and(is_made_by_uv)
        || files.iter().any(|file| file.format == Format::UvLock);
    if is_uv { Installer::Uv } else { Installer::Pip }
}

/// Scans what installing from the file would bring, on the current rayon pool. `cuda` is the newest
/// release that the driver supports. The members are for judging how the packages fit each other.
pub fn scan(
    path: &Path,
    mut options: Options,
    cuda: Option<CudaVersion>,
    uv: Option<&Uv>,
) -> Result<(Inventory, Vec<Member>)> {
    let python_named = options.python;
    let mut file = read(&[path.to_owned()], &mut options)?.remove(0);
    let open =
        |options: &Options| Index::new(options.clone()).map_err(cuready_resolve::Error::Settings);
    let mut installed = Vec::new();
    if let Some(of_conda) = file.conda.take().filter(|own| !own.specs.is_empty()) {
        let machine = Options { python: python_named, ..options.clone() };
        let request = cuready_conda::Request::new(of_conda.specs, &machine, cuda);
        let request = cuready_conda::Request { channels: of_conda.channels, ..request };
        let (packages, members) = conda::solve(&request, &open(&options)?)?;
        (options.python, installed) = (conda::python_of(&packages).or(options.python), members);
    }
    let index = open(&options)?;
    let resolver =
        || Resolver::new(uv.cloned().ok_or(cuready_resolve::Error::NoUv)?, &index, active_python());
    let (members, unjudged) = members_of_file(&file, &installed, &index, resolver)?;

    let mut inventory = Inventory::default();
    for own in members.iter().filter_map(|member| member.inventory.clone()) {
        inventory.absorb(own);
    }
    // NVIDIA's libraries are among the files of each framework that calls them.
    inventory.binaries.dedup();
    inventory.distributions.sort();
    inventory.distributions.dedup();
    let unread = unjudged.into_iter().map(|own| Unopened {
        form: format!("a requirement that was not judged: {}", own.reason),
        path: own.text,
    });
    inventory.unopened.extend(unread);
    Ok((inventory, members))
}
