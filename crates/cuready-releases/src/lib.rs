//! What the scanner found in the releases of widely used packages, so that they can be judged
//! without a download. The wheels are PyPI's, for Linux on x86-64.
//!
//! `data` has a file for each package, with a line for each release. `data/README.md` says how to
//! write them again.

use std::io::BufReader;
use std::sync::OnceLock;

use cuready_model::inventory::{Binary, Inventory, Unopened};
use flate2::bufread::DeflateDecoder;
use serde::{Deserialize, Serialize};

/// How many of a SHA-256's hexadecimal digits are kept.
const HASH_LEN: usize = 16;

include!(concat!(env!("OUT_DIR"), "/table.rs"));

/// One package's file, which is unpacked when it is first needed.
struct Packed {
    package: &'static str,
    bytes: &'static [u8],
    releases: OnceLock<Vec<Release>>,
}

/// One release of a package.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Release {
    /// The package's normalised name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The versions of Python that it declares, such as `>=3.10`.
    pub requires_python: Option<String>,
    /// The name of the wheel that was scanned.
    pub wheel: String,
    /// The starts of the SHA-256 of its wheels for every Python, which hold the same GPU code.
    hashes: Vec<String>,
    /// Its `Requires-Dist` lines.
    pub requirements: Vec<String>,
    /// Their paths are those inside the wheel.
    binaries: Vec<Binary>,
    unopened: Vec<Unopened>,
}

/// The package's releases, newest first. There are none unless the table has that normalised name.
pub fn of(package: &str) -> &'static [Release] {
    TABLE.iter().find(|packed| packed.package == package).map_or(&[], Packed::releases)
}

/// The names of the packages in the table.
pub fn packages() -> impl Iterator<Item = &'static str> {
    TABLE.iter().map(|packed| packed.package)
}

impl Packed {
    const fn new(package: &'static str, bytes: &'static [u8]) -> Self {
        Self { package, bytes, releases: OnceLock::new() }
    }

    fn releases(&self) -> &[Release] {
        self.releases.get_or_init(|| {
            let lines = BufReader::new(DeflateDecoder::new(self.bytes));
            let releases = serde_json::Deserializer::from_reader(lines).into_iter();
            releases.collect::<Result<_, _>>().expect("a test reads every file")
        })
    }
}

impl Release {
    /// The row for a wheel's scan. It leaves out the sizes on disk and the names of kernels, which
    /// no verdict depends on.
    pub fn of_scan(name: &str, version: &str, wheel: &Inventory) -> Self {
        let inside = |path: &str| path.split_once('!').map_or(path, |parts| parts.1).to_owned();
        let shorten = |mut binary: Binary| {
            let code = &mut binary.code;
            let lists =
                [&mut code.registered, &mut code.loose, &mut code.strings, &mut code.link_inputs];
            for containers in lists.into_iter().flatten() {
                (containers.stored, containers.kernels) = (Vec::new(), None);
            }
            Binary { path: inside(&binary.path), package: None, ..binary }
        };
        let unopened = wheel.unopened.iter().cloned();
        Self {
            name: name.to_owned(),
            version: version.to_owned(),
            wheel: wheel.target.clone(),
            requirements: wheel.wheel_requirements().to_vec(),
            binaries: wheel.binaries.iter().cloned().map(shorten).collect(),
            unopened: unopened.map(|file| Unopened { path: inside(&file.path), ..file }).collect(),
            ..Self::default()
        }
    }

    /// Records the SHA-256 of each of its wheels.
    pub fn set_hashes<'a>(&mut self, hashes: impl IntoIterator<Item = &'a str>) {
        let starts = hashes.into_iter().filter_map(|hash| hash.get(..HASH_LEN));
        self.hashes = starts.map(str::to_owned).collect();
    }

    /// Whether the wheel with this SHA-256 is one of its own. Another index may have another build
    /// under the same name and version.
    pub fn has_wheel(&self, sha256: &str) -> bool {
        self.hashes.iter().any(|start| sha256.starts_with(start))
    }

    /// What a scan of its wheel finds.
    pub fn inventory(&self) -> Inventory {
        self.inventory_of(&self.wheel)
    }

    /// The same for its wheel of this name, which may be for another Python.
    pub fn inventory_of(&self, wheel: &str) -> Inventory {
        let mut inventory =
            Inventory::of_wheel(wheel, &self.name, &self.version, self.requirements.clone());
        let package = inventory.distributions.first().cloned();
        inventory.binaries.extend(self.binaries.iter().map(|binary| Binary {
            path: format!("{wheel}!{}", binary.path),
            package: package.clone(),
            ..binary.clone()
        }));
        let unopened = self.unopened.iter().cloned();
        inventory.unopened.extend(
            unopened.map(|file| Unopened { path: format!("{wheel}!{}", file.path), ..file }),
        );
        inventory
    }
}
