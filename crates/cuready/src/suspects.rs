//! Scans the files that may be why a command failed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use cuready_diagnose::log::Reading;
use cuready_diagnose::run::{CODE_CAUSES, Suspect, Tie};
use cuready_loader::{Loader, folder_of};
use cuready_log::Log;
use cuready_scan::Environment;
use cuready_watch::Watched;
use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use crate::scanning;

const IMAGE_ENDINGS: [&str; 3] = ["ptx", "cubin", "fatbin"];
const MAX_NEARBY: usize = 64;

pub fn gather(
    watched: &Watched,
    program: Option<&str>,
    reading: &Reading,
    loader: &Loader,
) -> io::Result<Vec<Suspect>> {
    let (paths, ties): (Vec<_>, Vec<_>) = files(watched, program, reading).into_iter().unzip();
    let scanned = scanning::scan_all(&paths, &Environment::active_or(Vec::new()), None)?;
    let mut suspects: Vec<_> =
        scanned.into_iter().zip(ties).map(|(inventory, tie)| Suspect { inventory, tie }).collect();
    // What was loaded has found its libraries.
    for suspect in suspects.iter_mut().filter(|suspect| suspect.tie == Tie::Named) {
        suspect.inventory.link(loader, &[]);
    }
    let kernels: Vec<_> = Log::all_values(&watched.logs, "kernel").map(|(name, _)| name).collect();
    let has_code = |it: &&mut Suspect| it.tie <= Tie::Loaded && !it.inventory.binaries.is_empty();
    suspects.par_iter_mut().filter(has_code).for_each(|suspect| {
        if cuready_scan::holds_any(Path::new(&suspect.inventory.target), &kernels) {
            suspect.tie = Tie::Kernel;
        }
    });
    Ok(suspects)
}

fn files(watched: &Watched, program: Option<&str>, reading: &Reading) -> IndexMap<PathBuf, Tie> {
    let mut files = IndexMap::new();
    let mut add = |paths: Vec<PathBuf>, tie| {
        for path in paths.into_iter().filter(|path| path.is_file()) {
            files.entry(std::path::absolute(&path).unwrap_or(path)).or_insert(tie);
        }
    };
    let folders: IndexSet<_> =
        ["."].into_iter().chain(program.map(folder_of)).map(Path::new).collect();
    let named = |logs: &[Log]| {
        let place =
            |(name, _)| folders.iter().map(|folder| folder.join(name)).find(|it| it.is_file());
        Log::all_values(logs, "file").filter_map(place).collect()
    };
    add(named(&watched.logs), Tie::Named);
    if !reading.has_failure() {
        // A library can be loaded and never used.
        add(
            watched.processes.iter().map(|process| PathBuf::from(&process.files[0])).collect(),
            Tie::Loaded,
        );
    } else if CODE_CAUSES.iter().any(|cause| reading.allows(*cause)) {
        let script = program.filter(|path| path.ends_with(".py") && Path::new(path).is_file());
        let source = script.and_then(|path| Some(Log::read_plain(path, File::open(path).ok()?)));
        add(named(source.as_slice()), Tie::Named);
        add(watched.loaded().into_iter().map(PathBuf::from).collect(), Tie::Loaded);
        add(
            folders.iter().flat_map(|folder| images_in(folder)).take(MAX_NEARBY).collect(),
            Tie::Nearby,
        );
    }
    files
}

fn images_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_image = |path: &PathBuf| {
        path.extension().is_some_and(|it| IMAGE_ENDINGS.iter().any(|ending| it == *ending))
    };
    let mut images: Vec<_> = paths.filter(is_image).collect();
    images.sort();
    images
}
