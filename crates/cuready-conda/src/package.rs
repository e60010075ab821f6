//! One build of a conda package, and what its record tells before it is downloaded.

use std::fmt;

use cuready_catalogue::frameworks::{Framework, is_gpu_word};
use cuready_catalogue::libraries::LIBRARIES;
use cuready_model::target::{conda_name, normalised_name};
use serde::{Deserialize, Deserializer};

/// How conda-forge names the parts that it splits a project into: `libtorch`, `py-xgboost`,
/// `pytorch-gpu`, `tensorflow-base`, `libtensorflow_cc`.
const PART_PREFIXES: [&str; 4] = ["pylib", "lib", "py-", "py"];
const PART_SUFFIXES: [&str; 6] = ["-base", "-cc", "-core", "-cpu", "-framework", "-gpu"];
/// Packages that are needed only to compile or to link.
const BUILD_TIME_WORDS: [&str; 4] = ["cccl", "dev", "headers", "static"];
/// What a package requires if a compiler made it, on Linux or on Windows.
const COMPILER_RUNTIMES: [&str; 5] = ["__glibc", "libgcc", "libgcc-ng", "vc", "vc14_runtime"];
/// What a package requires if it was built for CUDA.
const CUDA_MARKERS: [&str; 4] = ["__cuda", "cuda-cudart", "cuda-version", "cudatoolkit"];

/// A package that a solver chose.
#[derive(Clone, PartialEq, Deserialize)]
pub struct CondaPackage {
    /// Its name on the channel, such as `pytorch`.
    pub name: String,
    /// Its version.
    pub version: String,
    /// Its build string, such as `cuda129_mkl_py312_h1234567_300`.
    pub build: String,
    /// Its channel's name or address, as the solver gives it.
    #[serde(default, deserialize_with = "empty_if_null")]
    pub channel: String,
    /// Its file's address, which can hold credentials. [`redacted`](crate::redacted) removes them.
    pub url: String,
    /// Its file's SHA-256, in hexadecimal. Old packages have none.
    pub sha256: Option<String>,
    /// Its file's MD5, in hexadecimal.
    pub md5: Option<String>,
    /// Its file's size in bytes.
    pub size: Option<u64>,
    /// The match specs of what it requires.
    #[serde(default, deserialize_with = "empty_if_null")]
    pub depends: Vec<String>,
}

/// mamba 2.5 writes `null` for an empty list.
fn empty_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// The name that the catalogue knows a package by. A part of a framework has the name of the
/// framework's Python distribution, and any other package has its own.
pub fn project(name: &str) -> String {
    let name = normalised_name(name);
    match stem(&name) {
        stem if Framework::of_distribution(stem).is_some() => stem.to_owned(),
        _ => name,
    }
}

/// A normalised name without the marks of a project's part.
pub fn stem(name: &str) -> &str {
    let name = PART_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    PART_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

impl CondaPackage {
    /// The name of its file, such as `cupy-14.0.1-py311h05cc0ae_0.conda`.
    pub fn file_name(&self) -> &str {
        let path = self.url.split(['?', '#']).next().unwrap_or_default();
        path.rsplit('/').next().unwrap_or(path)
    }

    /// The name that it has in an inventory: `torch` for `pytorch` and `libtorch`, which are parts
    /// of one framework and are judged together, and its own normalised name for most others.
    pub fn project(&self) -> String {
        project(&self.name)
    }

    /// The names of the packages that it requires.
    pub fn required_names(&self) -> impl Iterator<Item = &str> {
        self.depends.iter().map(|spec| conda_name(spec))
    }

    /// Whether it is one of NVIDIA's libraries, such as `libcublas`, or CUDA 11's package of them all.
    pub fn is_nvidia_library(&self) -> bool {
        // `cudnn` only requires `libcudnn`, and the catalogue lists the name that users install.
        let bare = |name: &'_ str| name.strip_prefix("lib").unwrap_or(name).to_owned();
        let mut listed = LIBRARIES.iter().filter_map(|library| library.conda);
        self.name == "cudatoolkit" || listed.any(|name| bare(name) == bare(&self.name))
    }

    /// Whether it may hold GPU code that runs, or a compiler for it. That leaves out most of an
    /// environment: Python, the C++ runtime, headers and static libraries.
    pub fn may_hold_code(&self) -> bool {
        let has_word = |text: &str, test: fn(&str) -> bool| text.split(['-', '_']).any(test);
        let is_for_cuda = self.is_nvidia_library()
            || Framework::of_distribution(&self.project()).is_some()
            || has_word(&self.name, is_gpu_word)
            || has_word(&self.build, is_gpu_word)
            || self.required_names().any(|name| CUDA_MARKERS.contains(&name));
        is_for_cuda
            && self.name != "cuda-version"
            && !has_word(&self.name, |word| BUILD_TIME_WORDS.contains(&word))
    }

    /// Whether a compiler made it. If not, it is pure Python or only requires other packages.
    pub(crate) fn is_compiled(&self) -> bool {
        self.required_names().any(|name| COMPILER_RUNTIMES.contains(&name))
    }
}

/// Its exact match spec, such as `cupy=14.0.1=py311h05cc0ae_0`.
impl fmt::Display for CondaPackage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}={}", self.name, self.version, self.build)
    }
}

/// This leaves out the address, which can hold a password.
impl fmt::Debug for CondaPackage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_framework_have_its_name() {
        for (name, expected) in [
            ("pytorch-gpu", "torch"),
            ("libtorch", "torch"),
            ("py-xgboost", "xgboost"),
            ("libtensorflow_cc", "tensorflow"),
            ("pylibcudf", "cudf"),
            ("cupy-core", "cupy"),
            ("pycuda", "pycuda"),
            ("jaxlib", "jaxlib"),
            ("pytorch_geometric", "pytorch-geometric"),
            ("libcublas", "libcublas"),
        ] {
            assert_eq!(project(name), expected);
        }
    }
}
