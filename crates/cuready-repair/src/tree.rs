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

/// A file in which something changes. It holds no file open: members are unpacked again to be written.
pub enum Tree {
    /// One that holds GPU code itself, by its path.
    File(String),
    /// A zip, with the members that change by their index.
    Archive(BTreeMap<usize, Tree>),
}

fn naming(path: &str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{path}: {error}"))
}

impl Tree {
    /// Runs the jobs that are at or below this path. `None` if nothing there changes.
    pub fn grow(
        file: &File,
        path: &str,
        jobs: &BTreeMap<&str, Job>,
        results: &mut Results,
    ) -> io::Result<Option<Self>> {
        if let Some(job) = jobs.get(path) {
            let result = job.run(file).map_err(naming(path))?;
            let changes = result.as_ref().is_ok_and(|it| !it.mended.steps.is_empty());
            results.insert(path.to_owned(), result);
            return Ok(changes.then(|| Self::File(path.to_owned())));
        }
        let Some(mut archive) = Archive::open(file).map_err(naming(path))? else {
            return Ok(None);
        };
        let mut members = BTreeMap::new();
        for index in 0..archive.names.len() {
            let inner = format!("{path}!{}", archive.names[index]);
            if jobs.contains_key(&*inner) || has_job_inside(jobs, &inner) {
                let member = archive.extract(index).map_err(naming(&inner))?;
                members.extend(Self::grow(&member, &inner, jobs, results)?.map(|it| (index, it)));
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
        Ok(Some(Self::Archive(members)))
    }

    /// Writes the repair of `source`, the file that this was grown from, into an empty file.
    pub fn write(&self, source: &File, results: &Results, copy: &File) -> io::Result<()> {
        let members = match self {
            Self::File(path) => {
                return results[path].iter().try_for_each(|repaired| repaired.write(source, copy));
            }
            Self::Archive(members) => members,
        };
        let changed = || io::Error::other("the input was changed during the repair");
        let mut archive = Archive::open(source)?.ok_or_else(changed)?;
        let repair = |archive: &mut Archive, index| {
            let (before, after) = (archive.extract(index)?, scratch::file()?);
            members[&index].write(&before, results, &after).map_err(scratch::blame)?;
            Ok(after)
        };
        archive.write(&members.keys().copied().collect(), repair, copy)
    }
}

fn has_job_inside(jobs: &BTreeMap<&str, Job>, archive: &str) -> bool {
    let prefix = format!("{archive}!");
    let mut from_prefix = jobs.range::<&str, _>(prefix.as_str()..);
    from_prefix.next().is_some_and(|(path, _)| path.starts_with(&prefix))
}
