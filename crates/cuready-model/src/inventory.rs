//! What a scan finds.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use cuready_arch::{CudaVersion, Image};
use serde::{Deserialize, Serialize};

use crate::loader::Lookup;
use crate::path::{file_name, innermost_name};
use crate::target::{Origin, normalised_name};

/// Everything found under one target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    /// The target as it was typed, but without the credentials of a URL.
    pub target: String,
    /// What kind of target it was.
    pub origin: Origin,
    /// The files that hold GPU code or a compiler for it, or call one, in order of path.
    pub binaries: Vec<Binary>,
    /// The Python distributions that were seen, with or without such files.
    pub distributions: Vec<Arc<Package>>,
    /// What each of those distributions declares, by its [`Package::location`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, Metadata>,
    /// What could not be read. Nothing from such a file is among the binaries.
    pub problems: Vec<Problem>,
    /// The files inside it that can hold GPU code, but are in no format that is read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unopened: Vec<Unopened>,
    /// The files that need CUDA libraries, once the loader's search has been followed for them.
    pub linked: Vec<LinkedFile>,
    /// The files on disk that this system's loader can load, with what each ships in.
    #[serde(skip)]
    pub loadable_files: Vec<(String, Option<Arc<Package>>)>,
}

/// Files that ship together: a Python distribution or package, or an archive.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Package {
    /// The path that sets it apart from others of its name.
    pub location: String,
    /// The distribution's normalised name, or else the archive's or the folder's.
    pub name: String,
    /// The distribution's version.
    pub version: Option<String>,
}

/// What a Python distribution declares about itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    /// Its `Requires-Dist` lines, such as `torch==2.9.1`. A URL can hold a password, so a line that
    /// names one is kept as `name @ ...`.
    pub requirements: Vec<String>,
    /// The tool that installed it, from its `INSTALLER` file: `pip`, `uv` or `conda`.
    pub installer: Option<String>,
}

/// A file that matters to a verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binary {
    /// Its path, where `!` steps into an archive.
    pub path: String,
    /// What it ships in.
    pub package: Option<Arc<Package>>,
    /// What kind of file it is.
    pub form: Form,
    /// Its GPU code.
    pub code: Code,
    /// What else it shows.
    pub traits: Traits,
}

/// The kind of file that holds the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// An ELF or PE program, library or object.
    Host,
    /// An object in a static library.
    StaticMember,
    /// A fatbin, cubin or PTX file by itself.
    Image,
}

/// A file's GPU code, by where it was found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Code {
    /// In the fatbin sections, or the file itself.
    pub registered: Vec<Containers>,
    /// Containers and cubins in the file's data.
    pub loose: Vec<Containers>,
    /// PTX text in the file's data.
    pub strings: Vec<Containers>,
    /// The inputs of a finished device link, which the driver links again if the result does not fit.
    pub link_inputs: Vec<Containers>,
}

/// Containers that offer the same images. A lone cubin or PTX module is a container of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Containers {
    /// The images in each, sorted. The driver picks one.
    pub images: Vec<Image>,
    /// False only where a look inside found none.
    pub has_kernels: bool,
    /// How many such containers there are.
    pub count: u64,
    /// The sum of each one's largest image, decompressed: a measure of how much code they hold.
    pub bytes: u64,
    /// For each of the `images`, the bytes that it takes in the file, summed over these containers.
    /// Empty for PTX strings, whose length is not known, and in snapshots from earlier releases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stored: Vec<u64>,
    /// A few of their kernels, if some GPU runs the file's other containers better than these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernels: Option<Kernels>,
}

/// What is known of the kernels in some containers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernels {
    /// A few of their names, demangled and shortened. A redacted snapshot has none.
    pub names: Vec<String>,
    /// How many there are at least. A container that was not opened counts as one.
    pub count: u64,
    /// Whether `count` is all of them.
    pub is_complete: bool,
}

/// What a file's strings and imports show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    /// The oldest release that can have built it, by the `libcudart` it needs or a cubin's header.
    pub toolkit: Option<CudaVersion>,
    /// How many of its containers are the result of a device link.
    pub device_links: u64,
    /// It is PTX that starts with a byte order mark.
    pub has_byte_order_mark: bool,
    /// It links PyTorch.
    pub links_torch: bool,
    /// It links NVRTC, which many libraries do without calling it.
    pub links_nvrtc: bool,
    /// It calls NVRTC.
    pub calls_nvrtc: bool,
    /// It holds LLVM's PTX back end, as every full build of LLVM does.
    pub has_ptx_back_end: bool,
    /// It is a compiler, or has one linked in.
    pub compiler: Option<Compiler>,
}

/// A compiler for GPU code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Compiler {
    /// NVRTC, which writes machine code or PTX.
    Nvrtc(CudaVersion),
    /// ptxas, or a library built on it, which writes only machine code.
    Ptxas(CudaVersion),
}

/// A file that could not be read in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// Its path, where `!` steps into an archive.
    pub path: String,
    /// What it ships in.
    pub package: Option<Arc<Package>>,
    /// Where in the file the damage is.
    pub offset: Option<u64>,
    /// What is wrong.
    pub message: String,
}

/// A file that was found in a folder or an archive, and may hold GPU code that was not seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unopened {
    /// Its path, where `!` steps into an archive.
    pub path: String,
    /// What it is, such as "a 7z archive".
    pub form: String,
}

/// A program or a library that needs CUDA libraries, itself or through others. On Windows, where
/// one of a package's extension modules is listed, all are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkedFile {
    /// Its path.
    pub path: String,
    /// What it ships in.
    pub package: Option<Arc<Package>>,
    /// Whether it is a program, before which nothing else is loaded.
    pub is_program: bool,
    /// The CUDA libraries. On Windows, also the Visual C++ runtime if it is too old, and any other DLL
    /// that is not found.
    pub needs: Vec<NeededLibrary>,
}

/// One library that is needed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NeededLibrary {
    /// The loader's search for it.
    pub lookup: Lookup,
    /// Where the search fails: a copy in the target or in its Python environment. Python packages
    /// load such copies themselves, before the loader is asked.
    pub nearby: Option<String>,
    /// The symbols that are needed and that the winner lacks. On Linux, a shadowed copy has them.
    pub lacking: Vec<String>,
    /// For the Visual C++ runtime, the newest release that built one of its users, such as `14.44`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_version: Option<String>,
}

impl NeededLibrary {
    /// A library of which only the search is known.
    pub fn of(lookup: Lookup) -> Self {
        Self { lookup, nearby: None, lacking: Vec::new(), least_version: None }
    }
}

impl Inventory {
    /// A wheel of this name, with its distribution and that one's `Requires-Dist` lines, and no files yet.
    pub fn of_wheel(wheel: &str, name: &str, version: &str, requirements: Vec<String>) -> Self {
        let location = format!("{wheel}!{}-{version}.dist-info", name.replace('-', "_"));
        let metadata = Metadata { requirements, installer: None };
        Self {
            target: wheel.to_owned(),
            metadata: BTreeMap::from([(location.clone(), metadata)]),
            distributions: vec![Arc::new(Package {
                location,
                name: name.to_owned(),
                version: Some(version.to_owned()),
            })],
            ..Self::default()
        }
    }

    /// If this is one wheel's scan, the wheel's own requirements, and not those of what it vendors.
    pub fn wheel_requirements(&self) -> &[String] {
        let is_at_top = |location: &str| {
            let inside =
                location.strip_prefix(&self.target).and_then(|rest| rest.strip_prefix('!'));
            inside.is_some_and(|folder| !folder.contains(['/', '!']))
        };
        let own = self.metadata.iter().find(|(location, _)| is_at_top(location));
        own.map_or(&[], |(_, metadata)| &metadata.requirements)
    }

    /// Whether the target is the package of this name: asked for by name, or given as its wheel or
    /// its folder.
    pub fn is_for_package(&self, name: &str) -> bool {
        let file = file_name(&self.target);
        let own_name = match &self.origin.package {
            Some(package) => Some(package.as_str()),
            None if file.to_lowercase().ends_with(".whl") => file.split('-').next(),
            // Snapshots from earlier releases have only the text, as in `jax[cuda13]`.
            None => file.split('[').next(),
        };
        own_name.is_some_and(|own_name| normalised_name(own_name) == normalised_name(name))
    }

    /// What a package declares about itself, if it is a Python distribution.
    pub fn metadata_of(&self, package: &Package) -> Option<&Metadata> {
        self.metadata.get(&package.location)
    }

    /// Takes in what another target holds, as if it had been installed beside this one.
    pub fn absorb(&mut self, other: Self) {
        self.binaries.extend(other.binaries);
        self.binaries.sort_by(|a, b| a.path.cmp(&b.path));
        self.distributions.extend(other.distributions);
        self.metadata.extend(other.metadata);
        self.problems.extend(other.problems);
        self.unopened.extend(other.unopened);
    }
}

impl Package {
    /// An archive or a folder, named after its path.
    pub fn at(path: &str) -> Arc<Self> {
        Arc::new(Self {
            location: path.to_owned(),
            name: innermost_name(path).to_owned(),
            version: None,
        })
    }

    /// Whether it is a Python distribution, and not just an archive or a folder.
    pub fn is_python(&self) -> bool {
        self.version.is_some()
    }
}

impl Binary {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        innermost_name(&self.path)
    }
}

impl Code {
    /// Every container but the link inputs.
    pub fn all(&self) -> impl Iterator<Item = &Containers> {
        self.registered.iter().chain(&self.loose).chain(&self.strings)
    }

    /// The bytes that each image takes in the file, link inputs included. An image can come more than once.
    pub fn stored(&self) -> impl Iterator<Item = (Image, u64)> {
        let containers = self.all().chain(&self.link_inputs);
        containers.flat_map(|group| group.images.iter().copied().zip(group.stored.iter().copied()))
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.version.iter().try_for_each(|version| write!(f, " {version}"))
    }
}
