//! Reaches the files to be repaired through any nest of zips, and puts the nest together again.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use crate::archive::{Archive, is_signature};
use crate::binary::{Job, Repaired};
use crate::hazard::Hazard;
use crate::{Obstacle, scratch};

/// What became of each file, by path.
pub type Results = BTreeMap<String, Result<Repaired, Obstacle>>;

/// A file in which something changes.
pub enum Tree {
    /// Its path, and its bytes before.
    File(String, File),
    Archive(Archive, BTreeMap<usize, Tree>),
}

fn naming(path: &str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{path}: {error}"))
}

impl Tree {
    /// Runs the jobs that are at or below this path. `None` if nothing there changes.
    pub fn grow(
        file: File,
        path: &str,
        jobs: &BTreeMap<&str, Job>,
        results: &mut Results,
    ) -> io::Result<Option<Self>> {
        if let Some(job) = jobs.get(path) {
            let result = job.run(&file).map_err(naming(path))?;
            let changes = result.as_ref().is_ok_and(|it| !it.mended.steps.is_empty());
            results.insert(path.to_owned(), result);
            return Ok(changes.then(|| Self::File(path.to_owned(), file)));
        }
        let Some(mut archive) = Archive::open(&file).map_err(naming(path))? else {
            return Ok(None);
        };
        let mut members = BTreeMap::new();
        for index in 0..archive.names.len() {
            let inner = format!("{path}!{}", archive.names[index]);
            if jobs.contains_key(&*inner) || below(jobs.keys().copied(), &inner).is_some() {
                let member = archive.extract(index).map_err(naming(&inner))?;
                members.extend(Self::grow(member, &inner, jobs, results)?.map(|it| (index, it)));
            }
        }
        if members.is_empty() {
            return Ok(None);
        }
        if let Some(name) = archive.names.iter().find(|it| is_signature(it)) {
            let mut unsigned = Repaired::default();
            unsigned.mended.hazards.push(Hazard::Signature(name.clone()));
            results.insert(path.to_owned(), Ok(unsigned));
        }
        Ok(Some(Self::Archive(archive, members)))
    }

    /// Writes the repaired file into an empty one.
    pub fn write(&mut self, results: &Results, copy: &File) -> io::Result<()> {
        match self {
            Self::File(path, source) => {
                results[path].iter().try_for_each(|it| it.write(source, copy))
            }
            Self::Archive(archive, members) => {
                let mut replaced = BTreeMap::new();
                for (index, member) in members {
                    member.write(results, replaced.entry(*index).or_insert(scratch()?))?;
                }
                archive.write(&replaced, copy)
            }
        }
    }
}

fn below<'a>(mut paths: impl Iterator<Item = &'a str>, archive: &str) -> Option<&'a str> {
    paths.find(|path| path.strip_prefix(archive).is_some_and(|rest| rest.starts_with('!')))
}
