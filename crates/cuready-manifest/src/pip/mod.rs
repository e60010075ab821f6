//! pip's requirements files: <https://pip.pypa.io/en/stable/reference/requirements-file-format/>.

mod lines;
mod options;

use std::collections::HashSet;
use std::path::PathBuf;

use pep508_rs::MarkerEnvironment;

pub use self::lines::logical as logical_lines;
use self::options::Kind;
use crate::dependency::Dependency;
use crate::error::Result;
use crate::file::{File, Position};
use crate::location;
use crate::manifest::{Manifest, Role, SkipReason};
use crate::marker::Markers;
use crate::redact::quoted;

const DEEPEST_INCLUDE: usize = 50;

pub fn read(file: &File, environment: &MarkerEnvironment, manifest: &mut Manifest) -> Result<()> {
    Reader::new(environment, manifest).file(file, Role::Requirement)
}

pub struct Reader<'a> {
    markers: Markers<'a>,
    manifest: &'a mut Manifest,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    /// Each is read once, or files that each include the next twice would take exponential time.
    finished: HashSet<(PathBuf, Role)>,
}

fn identity(file: &File) -> PathBuf {
    file.path.canonicalize().unwrap_or_else(|_| file.path.clone())
}

impl<'a> Reader<'a> {
    pub fn new(environment: &'a MarkerEnvironment, manifest: &'a mut Manifest) -> Self {
        let markers = Markers::new(environment, &[]);
        Self { markers, manifest, open: Vec::new(), finished: HashSet::new() }
    }

    fn file(&mut self, file: &File, role: Role) -> Result<()> {
        self.open.push(identity(file));
        for (number, line) in lines::logical(&file.text) {
            self.line(&line, role, file.line(number))?;
        }
        self.finished.extend(self.open.pop().map(|path| (path, role)));
        Ok(())
    }

    /// Reads one logical line. What is shown of it has its variables unexpanded, as they hold secrets.
    pub fn line(&mut self, written: &str, role: Role, position: Position) -> Result<()> {
        let line = lines::expand_variables(written);
        let (requirement, options) = lines::split_at_word(&line, '-');
        let options = options::parse(options, position)?;
        if requirement.is_empty() {
            return options
                .iter()
                .try_for_each(|(kind, value)| self.option(*kind, value, written, position));
        }
        // After a requirement, pip checks options such as `--index-url` and then ignores them.
        let written = lines::split_at_word(written, '-').0;
        let dependency =
            Dependency::parse(requirement, self.markers, position).map_err(|error| {
                let cause = "is not a requirement once its variables are replaced";
                if written == requirement {
                    error
                } else {
                    position.error(format!("{} {cause}", quoted(written)))
                }
            })?;
        let Some(mut dependency) = dependency else { return Ok(()) };
        if written != requirement {
            dependency.text = written.to_owned();
        }
        dependency.add(role, position, self.manifest)
    }

    fn option(&mut self, kind: Kind, value: &str, written: &str, position: Position) -> Result<()> {
        let indexes = &mut self.manifest.indexes;
        let index = || location::index_url(value, position).map(String::from);
        match kind {
            Kind::Requirements => self.include(value, Role::Requirement, position)?,
            Kind::Constraints => self.include(value, Role::Constraint, position)?,
            Kind::Editable if location::is_remote(value) || value.starts_with("git+") => {
                self.manifest.skip(written, SkipReason::Repository);
            }
            Kind::Editable => self.manifest.skip(written, SkipReason::Folder),
            Kind::IndexUrl => indexes.default = Some(index()?),
            Kind::ExtraIndexUrl => indexes.extra.push(index()?),
            Kind::FindLinks => indexes.find_links.push(location::url(value, position)?.into()),
            Kind::TrustedHost => indexes.trusted_hosts.push(value.to_owned()),
            Kind::NoIndex => indexes.no_index = true,
            Kind::Pre => indexes.allows_previews = true,
            Kind::IgnoredFlag | Kind::IgnoredWithValue => {}
        }
        Ok(())
    }

    fn include(&mut self, target: &str, role: Role, position: Position) -> Result<()> {
        if location::is_remote(target) {
            let advice = "cuready includes only files on disk; download it, and name the copy";
            return Err(position.error(format!("{} is a URL, and {advice}", quoted(target))));
        }
        let path = position.file.folder().join(location::local_path(target));
        if path.canonicalize().is_ok_and(|real| self.finished.contains(&(real, role))) {
            return Ok(());
        }
        let file = position.open(&path)?;
        if self.open.contains(&identity(&file)) {
            let cause = "is already being read: the files include each other in a loop";
            return Err(position.error(format!("{} {cause}", quoted(target))));
        }
        if self.open.len() >= DEEPEST_INCLUDE {
            return Err(position.error(format!("includes are nested over {DEEPEST_INCLUDE} deep")));
        }
        self.file(&file, role)
    }
}
