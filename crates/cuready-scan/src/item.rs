//! What readers hand back, and how that becomes an inventory.

use std::collections::HashMap;
use std::sync::Arc;

use crate::fault::Fault;
use crate::inventory::file_name;
use crate::python::Record;
use crate::{Binary, Code, Form, Inventory, Package, Problem, Traits, layers};

/// One thing found, under its full path.
#[derive(Clone)]
pub struct Item {
    pub path: String,
    pub package: Option<Arc<Package>>,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Binary(Form, Code, Traits),
    /// An ELF file on disk, with or without GPU code.
    Elf,
    Problem(Fault),
    /// The list of a Python distribution's files.
    Record(Record),
    /// What a wheel's `METADATA` says that it requires.
    Requirements(Vec<String>),
    /// Part of what may be a container image.
    ImagePart(layers::Part),
}

impl Item {
    pub fn new(path: &str, kind: Kind) -> Self {
        Self { path: path.to_owned(), package: None, kind }
    }

    pub fn problem(path: &str, fault: Fault) -> Self {
        Self::new(path, Kind::Problem(fault))
    }
}

impl Package {
    /// An archive or a folder, named after its path.
    pub(crate) fn at(path: &str) -> Arc<Self> {
        Arc::new(Self {
            location: path.to_owned(),
            name: file_name(path).to_owned(),
            version: None,
        })
    }
}

/// Puts the items that belong to no package yet into `package`.
pub fn claim(items: &mut [Item], package: &Arc<Package>) {
    for item in items {
        item.package.get_or_insert_with(|| Arc::clone(package));
    }
}

/// A stand-in for a path, where a million of them must be remembered.
pub fn path_hash(path: &str) -> u64 {
    use std::hash::{DefaultHasher, Hasher};
    let mut hasher = DefaultHasher::new();
    hasher.write(path.as_bytes());
    hasher.finish()
}

/// Applies image layers, gives each file to its distribution, and sorts the result.
pub fn finish(target: &str, mut items: Vec<Item>) -> Inventory {
    items.sort_by(|a, b| a.path.cmp(&b.path));
    let items = layers::apply(items);

    let mut inventory = Inventory { target: target.to_owned(), ..Inventory::default() };
    let mut records: HashMap<&str, Vec<&Record>> = HashMap::new();
    for item in &items {
        if let Kind::Record(record) = &item.kind {
            records.entry(&record.root).or_default().push(record);
            inventory.distributions.push(Arc::clone(&record.package));
        }
    }
    for item in &items {
        let package = || {
            let roots =
                item.path.rmatch_indices(['/', '!']).map(|(at, _)| item.path.split_at(at + 1));
            let mut owners = roots.flat_map(|(root, rest)| {
                records.get(root).into_iter().flatten().filter(move |record| record.lists(rest))
            });
            owners.next().map(|record| Arc::clone(&record.package)).or(item.package.clone())
        };
        match &item.kind {
            Kind::Binary(form, code, traits) => inventory.binaries.push(Binary {
                path: item.path.clone(),
                package: package(),
                form: *form,
                code: code.clone(),
                traits: *traits,
            }),
            Kind::Problem(fault) => inventory.problems.push(Problem {
                path: item.path.clone(),
                package: package(),
                offset: fault.offset,
                message: fault.message.clone(),
            }),
            Kind::Elf => inventory.elf_files.push((item.path.clone(), package())),
            Kind::Requirements(lines) => inventory.requirements.clone_from(lines),
            Kind::Record(_) | Kind::ImagePart(_) => {}
        }
    }
    // Two distributions can list one file, and a tar can hold a name twice.
    inventory.binaries.dedup_by(|a, b| a.path == b.path && a.code == b.code);
    inventory.elf_files.dedup_by(|a, b| a.0 == b.0);
    inventory
}
