//! What readers hand back, and how that becomes an inventory.

use std::sync::Arc;

use crate::fault::Fault;
use crate::layers;
use crate::python::{Owners, Record};
use crate::unopened::Format;
use cuready_model::inventory::{
    Binary, Code, Form, Inventory, Metadata, Package, Problem, Traits, Unopened,
};
use cuready_model::path::folder_of;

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
    /// A program or a library on disk that is in this system's format, with or without GPU code.
    Loadable,
    Problem(Fault),
    /// A file in a format that has no reader.
    Unopened(&'static Format),
    /// A file in no known format that may still hold GPU code, or stand for some, and what it is.
    Unrecognised(&'static str),
    /// The list of a Python distribution's files.
    Record(Record),
    /// What one file of a `.dist-info` folder declares about that folder's distribution.
    Metadata(Metadata),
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
    let records = items.iter().filter_map(|item| match &item.kind {
        Kind::Record(record) => Some(record),
        _ => None,
    });
    inventory.distributions.extend(records.clone().map(|record| Arc::clone(&record.package)));
    let owners = Owners::find(records, items.iter().map(|item| item.path.as_str()));
    for item in &items {
        let package = || owners.of(&item.path).or(item.package.as_ref()).cloned();
        let unopened = |form: &str| Unopened { path: item.path.clone(), form: form.to_owned() };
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
            Kind::Unopened(format) => inventory.unopened.push(unopened(format.name)),
            Kind::Unrecognised(form) => inventory.unopened.push(unopened(form)),
            Kind::Loadable => inventory.loadable_files.push((item.path.clone(), package())),
            Kind::Metadata(Metadata { requirements, installer }) => {
                let known = inventory.metadata.entry(folder_of(&item.path).to_owned()).or_default();
                if known.requirements.is_empty() {
                    known.requirements.clone_from(requirements);
                }
                known.installer = known.installer.take().or_else(|| installer.clone());
            }
            Kind::Record(_) | Kind::ImagePart(_) => {}
        }
    }
    // Two distributions can list one file, and a tar can hold a name twice.
    inventory.binaries.dedup_by(|a, b| a.path == b.path && a.code == b.code);
    inventory.loadable_files.dedup_by(|a, b| a.0 == b.0);
    inventory
}
