//! Makes an environment match its backup again.
//!
//! Files that have not changed are not touched, so programs that run from them are not disturbed.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuready_os::file::{Identity, identity};

use super::attributes::{in_writable_folder, make_accessible, set_attributes, symlink};
use super::contents::{ContentReader, Source};
use super::manifest::{Content, Entry, Kind, Manifest, saved_at};
use super::scope::{UV_LOCK, stray_files};
use super::set_aside::SetAside;
use super::{RESERVE, is_bytecode_cache};
use crate::error::{Context, Result};
use crate::layout::{children, inspect, name_of};
use crate::records::Records;

/// A copy has this name, in the folder where it belongs, until it is whole.
const PARTIAL_COPY: &str = ".cuready-restoring";

/// What a restore could not simply undo. Tell the user of each field that is not empty.
#[derive(Debug, Default)]
pub struct Restored {
    /// A folder with the files that were in the way, and that may be the user's own work. If a file
    /// of the user's beside the environment changed meanwhile, its older version is here too.
    pub set_aside: Option<PathBuf>,
    /// Files that lack their saved content, because they are large and were overwritten in place,
    /// or because their backup was deleted. Their packages should be installed again.
    pub not_restored: Vec<PathBuf>,
    /// New files and folders that could not be removed.
    pub not_removed: Vec<PathBuf>,
}

impl Restored {
    /// Whether the environment is just as it was saved.
    pub fn is_exact(&self) -> bool {
        self.not_restored.is_empty() && self.not_removed.is_empty()
    }
}

/// When a restore takes place, which decides whether it may delete.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// In the process that ran the installer. The files of new packages are that installer's.
    AtOnce,
    /// After a kill. Even a new package may be one that the user has built and installed since.
    Later,
}

/// Restores the environment at `prefix` from the folder `backup`.
pub fn restore(prefix: &Path, backup: &Path, occasion: Occasion) -> Result<Restored> {
    let manifest = Manifest::read(backup)?;
    let contents = ContentReader::open(backup)?;
    let saved_at = saved_at(backup)?;
    let mut restorer = Restorer {
        prefix,
        intact: contents.intact_files(manifest.entries.values()),
        manifest,
        contents,
        saved_at,
        set_aside: SetAside::new(prefix, saved_at),
        occasion,
        installed: HashSet::new(),
    };
    let _ = fs::remove_file(backup.join(RESERVE));
    let mut records = Records::read(prefix);
    records.packages.retain(|record| !restorer.is_unchanged(&record.path).unwrap_or(false));
    if occasion == Occasion::AtOnce {
        restorer.installed = records.files().map(Path::to_owned).collect();
    }

    let mut restored = Restored::default();
    // These go first, since only the new packages' records tell of them, and those will be removed.
    for file in stray_files(prefix, &records, &restorer.manifest.roots) {
        restorer.restore_stray_file(&file, &mut restored)?;
        restorer.manifest.roots.insert(file);
    }
    restorer.restore_roots(&mut restored)?;
    restorer.keep_older_versions()?;
    restored.set_aside = restorer.set_aside.folder();
    for paths in [&mut restored.not_restored, &mut restored.not_removed] {
        paths.sort();
        paths.dedup();
    }
    Ok(restored)
}

/// Its methods take paths relative to the environment.
struct Restorer<'a> {
    prefix: &'a Path,
    manifest: Manifest,
    contents: ContentReader,
    /// The saved files that have not changed, wherever they are now.
    intact: HashSet<Identity>,
    saved_at: SystemTime,
    set_aside: SetAside,
    occasion: Occasion,
    /// The files that our own installer is known to have written.
    installed: HashSet<PathBuf>,
}

impl Restorer<'_> {
    fn restore_stray_file(&self, file: &Path, restored: &mut Restored) -> Result<()> {
        self.clear(file, restored)?;
        if let Some(entry) = self.manifest.entries.get(file) {
            return self.put_back(file, entry, restored);
        }
        // The manifest has each top folder, but not all that was inside the user's own.
        let is_saved = |path: &Path| self.manifest.entries.contains_key(path);
        let top_is_new = !file.iter().next().is_some_and(|top| is_saved(top.as_ref()));
        for folder in file.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
            let path = self.prefix.join(folder);
            let made = fs::metadata(&path).and_then(|found| found.created());
            if !is_saved(folder) && (top_is_new || made.is_ok_and(|made| made >= self.saved_at)) {
                let _ = fs::remove_dir(path);
            }
        }
        Ok(())
    }

    fn restore_roots(&self, restored: &mut Restored) -> Result<()> {
        let Manifest { roots, entries } = &self.manifest;
        let above: HashSet<_> = roots.iter().flat_map(|root| root.ancestors().skip(1)).collect();
        // A folder that has become a link would lead the restore to files that it never saved.
        for folder in &above {
            let path = self.prefix.join(folder);
            if folder.file_name().is_some() && inspect(&path)?.is_some_and(|at| !at.is_dir()) {
                return Err(io::Error::from(ErrorKind::NotADirectory)).cannot("restore", &path);
            }
        }
        above.iter().for_each(|folder| self.remove_stash_of(folder));
        for root in roots {
            self.clear(root, restored)?;
        }
        let mut wanted: Vec<_> = entries.iter().collect();
        wanted.retain(|(path, _)| self.manifest.covers(path) || above.contains(path.as_path()));
        // One file that cannot be put back is no reason to leave out the others.
        let outcomes = wanted.iter().map(|(path, entry)| self.put_back(path, entry, restored));
        outcomes.collect::<Vec<_>>().into_iter().collect::<Result<()>>()?;
        // Last, because filling a folder changes its time and needs it to be writable.
        for (relative, entry) in wanted.iter().rev() {
            if matches!(entry.kind, Kind::Folder) && self.manifest.covers(relative) {
                let path = self.prefix.join(relative);
                set_attributes(&path, entry).cannot("restore", &path)?;
            }
        }
        Ok(())
    }

    /// While it uninstalls, pip renames a folder such as `docs` to `~ocs`. Outside the roots,
    /// nothing else would remove that.
    fn remove_stash_of(&self, folder: &Path) {
        let Some(rest) = name_of(folder).get(1..) else { return };
        let stash = folder.with_file_name(format!("~{rest}"));
        if !self.manifest.entries.contains_key(&stash) {
            self.remove_saved_files(&self.prefix.join(stash));
        }
    }

    /// Removes only files that the backup has, and the folders that are then empty.
    fn remove_saved_files(&self, path: &Path) {
        let Ok(found) = path.symlink_metadata() else { return };
        if found.is_dir() {
            children(path).iter().flatten().for_each(|child| self.remove_saved_files(child));
            let _ = fs::remove_dir(path);
        } else if self.is_intact(path, &found) {
            let _ = fs::remove_file(path);
        }
    }

    /// Takes away all at or below this path that is not as it was saved.
    fn clear(&self, relative: &Path, restored: &mut Restored) -> Result<()> {
        let path = self.prefix.join(relative);
        let Some(found) = inspect(&path)? else { return Ok(()) };
        if found.is_dir() {
            let inside = children(&path).or_else(|error| {
                make_accessible(&path).map_err(|_| error).and_then(|()| children(&path))
            })?;
            for child in inside {
                self.clear(&relative.join(child.file_name().unwrap_or_default()), restored)?;
            }
        }
        let is_special = !found.is_dir() && !found.is_file() && !found.is_symlink();
        let was_saved = self.manifest.entries.contains_key(relative);
        if (is_special && !was_saved) || self.matches(relative, &found)? {
            return Ok(());
        }
        let removal = in_writable_folder(&path, || match found.is_dir() {
            true => fs::remove_dir(&path),
            false if self.is_disposable(relative, &found) => fs::remove_file(&path),
            false => self.set_aside.take(&path, relative),
        });
        match removal {
            Err(_) if inspect(&path)?.is_none() => Ok(()),
            // Trying again would not help with these, and they keep nothing from being put back.
            Err(error) if !was_saved && is_lasting(&error) => {
                restored.not_removed.push(path);
                Ok(())
            }
            result => result.cannot("remove", &path),
        }
    }

    /// Whether deleting the file is sure to lose nothing of the user's.
    fn is_disposable(&self, relative: &Path, found: &Metadata) -> bool {
        is_bytecode_cache(relative)
            // pip renames the files that it uninstalls, and deletes them only at its end.
            || self.is_intact(&self.prefix.join(relative), found)
            || (relative == Path::new(UV_LOCK) && found.len() == 0)
            || name_of(relative) == PARTIAL_COPY
            || self.installed.contains(relative)
            || (self.occasion == Occasion::AtOnce && relative.starts_with("conda-meta"))
    }

    fn is_intact(&self, path: &Path, found: &Metadata) -> bool {
        identity(path, found).is_ok_and(|identity| self.intact.contains(&identity))
    }

    fn is_unchanged(&self, relative: &Path) -> Result<bool> {
        let found = inspect(&self.prefix.join(relative))?;
        found.map_or(Ok(false), |found| self.matches(relative, &found))
    }

    /// Whether what was found at the path can stay.
    fn matches(&self, relative: &Path, found: &Metadata) -> Result<bool> {
        let Some(entry) = self.manifest.entries.get(relative) else { return Ok(false) };
        let path = self.prefix.join(relative);
        Ok(match &entry.kind {
            Kind::Folder => found.is_dir(),
            Kind::Symlink(target) => fs::read_link(&path).is_ok_and(|to| to == target.to_path()),
            Kind::File(content) => {
                found.is_file() && self.contents.matches(entry, *content, &path, found)?
            }
        })
    }

    /// Makes the entry if its path is free. [`Self::clear`] has left only what matches.
    fn put_back(&self, relative: &Path, entry: &Entry, restored: &mut Restored) -> Result<()> {
        let path = self.prefix.join(relative);
        if inspect(&path)?.is_none() {
            self.create(&path, entry)?;
        }
        let Kind::File(content) = entry.kind else { return Ok(()) };
        match inspect(&path)? {
            Some(found) if found.len() == content.size && entry.has_time_of(&found) => {
                set_attributes(&path, entry).cannot("restore", &path)
            }
            _ if is_bytecode_cache(relative) => Ok(()),
            _ => {
                restored.not_restored.push(path);
                Ok(())
            }
        }
    }

    fn create(&self, path: &Path, entry: &Entry) -> Result<()> {
        let created = match &entry.kind {
            Kind::Folder => in_writable_folder(path, || fs::create_dir(path))
                .and_then(|()| set_attributes(path, entry)),
            Kind::Symlink(target) => in_writable_folder(path, || symlink(target.to_path(), path))
                .and_then(|()| set_attributes(path, entry)),
            Kind::File(content) => match self.contents.source(entry, *content)? {
                Source::Link(link, _) | Source::ChangedLink(link, _) => {
                    in_writable_folder(path, || fs::hard_link(&link, path))
                }
                Source::Copy(offset) => {
                    in_writable_folder(path, || self.extract(offset, *content, entry, path))
                }
                Source::Missing => Ok(()),
            },
        };
        match created {
            // A running Python has just made its cache again.
            Err(error) if error.kind() == ErrorKind::AlreadyExists && is_cache(path) => Ok(()),
            result => result.cannot("restore", path),
        }
    }

    fn extract(&self, offset: u64, content: Content, entry: &Entry, path: &Path) -> io::Result<()> {
        let partial = path.with_file_name(PARTIAL_COPY);
        let _ = fs::remove_file(&partial);
        self.contents.extract(offset, content.size, &partial)?;
        set_attributes(&partial, entry)?;
        fs::rename(&partial, path)
    }

    /// A file of the user's that has changed is left as it is. But a killed installer may have
    /// overwritten it before writing the record that would show so, so the saved version is kept.
    fn keep_older_versions(&self) -> Result<()> {
        for (relative, entry) in &self.manifest.entries {
            if matches!(entry.kind, Kind::File(_))
                && !self.manifest.covers(relative)
                && !is_bytecode_cache(relative)
                && !self.is_unchanged(relative)?
            {
                let place = self.set_aside.place_for(&Path::new("before").join(relative));
                self.create(&place.cannot("keep a copy of", &self.prefix.join(relative))?, entry)?;
            }
        }
        Ok(())
    }
}

fn is_cache(path: &Path) -> bool {
    is_bytecode_cache(path) || path.ends_with("__pycache__")
}

/// Whether the error has another cause than a full or failing disk.
fn is_lasting(error: &io::Error) -> bool {
    use ErrorKind::{DirectoryNotEmpty, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), DirectoryNotEmpty | PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}
