//! `cuready diff`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rayon::prelude::*;

use super::rendered;
use crate::args::{DiffArgs, Format};
use crate::report::{Group, Report};
use crate::snapshot::Saved;
use crate::{Output, Status, text, workers};

/// A file, or the `.json` files in a folder.
fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries =
        fs::read_dir(path).map_err(|it| io::Error::other(format!("{}: {it}", path.display())))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "json"));
    paths.sort();
    Ok(paths)
}

pub fn diff(args: &DiffArgs, format: Format) -> io::Result<Output> {
    let paths =
        args.snapshots.iter().map(|path| files(path)).collect::<io::Result<Vec<_>>>()?.concat();
    if paths.len() < 2 {
        return Err(io::Error::other("diff needs at least two snapshots"));
    }
    let read =
        |path: &PathBuf| Ok((path.to_string_lossy().into_owned(), Saved::read(path)?.facts()));
    let (mut nodes, mut errors) = (Vec::new(), Vec::<io::Error>::new());
    for node in
        workers::in_pool(workers::SCANNERS, || paths.par_iter().map(read).collect::<Vec<_>>())
    {
        match node {
            Ok(node) => nodes.push(node),
            Err(error) => errors.push(error),
        }
    }
    let mut output = match nodes.len() {
        0 | 1 => Output::fine(String::new()),
        _ => rendered(&Report::of_groups(Group::all(nodes)), format, text::diff),
    };
    output.complaints.extend(errors.iter().map(|error| text::complaint(&error.to_string())));
    output.status = if errors.is_empty() { Status::Fine } else { Status::Unable };
    Ok(output)
}
