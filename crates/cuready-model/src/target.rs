//! What the user asks cuready to look at.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A TARGET of the command line. [`Target::parse`] is the one place that tells the kinds apart.
///
/// It has no `Debug` or `Display`, because the text of a remote target can hold a password.
#[derive(Clone, PartialEq)]
pub enum Target {
    /// Standard input, which is written `-`.
    StandardInput,
    /// A file or a folder. It need not exist.
    Path(PathBuf),
    /// An installed Python package, such as `torch` or `jax[cuda13]`.
    Installed(InstalledPackage),
    /// A package on a Python index.
    Pypi {
        /// `pypi:`, in whichever case it was typed.
        prefix: String,
        /// The rest, such as `torch==2.9.1`, which may not be valid.
        requirement: String,
    },
    /// A package on a conda channel.
    Conda {
        /// `conda:`, in whichever case it was typed.
        prefix: String,
        /// The rest, a match spec such as `conda-forge::cupy=13.*`, which may not be valid.
        spec: String,
    },
    /// A container image on a registry. This holds `docker://REF` as it was typed, which may not be valid.
    Image(String),
    /// A file on a server. This holds the URL as it was typed, which may not be valid.
    Url(String),
}

/// An installed Python package, as the user named it.
#[derive(Clone, Debug, PartialEq)]
pub struct InstalledPackage {
    /// The whole argument, such as `JAX[cuda13]`.
    pub argument: String,
    /// The name of the distribution, or of a module that it provides, as typed: `JAX`.
    pub name: String,
    /// The normalised names of the extras.
    pub extras: Vec<String>,
}

/// What an inventory keeps of its [`Target`], besides the text that reports show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// Where the files were read from.
    pub medium: Medium,
    /// The package that was asked for by name, as typed and without extras or versions.
    pub package: Option<String>,
}

/// Where a target's files are read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Medium {
    /// The local disk, so the files can be opened again by their paths.
    #[default]
    Disk,
    /// A pipe.
    Pipe,
    /// A server.
    Network,
}

impl Target {
    /// Reads a command-line argument. `exists` says whether a file or a folder has that name, in
    /// which case the argument is that path even if it looks like a URL or a package.
    pub fn parse(argument: &Path, exists: bool) -> Self {
        let other = match argument.to_str() {
            _ if argument == Path::new("-") => Some(Self::StandardInput),
            Some(text) if !exists => {
                Self::remote(text).or_else(|| InstalledPackage::parse(text).map(Self::Installed))
            }
            _ => None,
        };
        other.unwrap_or_else(|| Self::Path(argument.to_owned()))
    }

    fn remote(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once(':')?;
        // If a URL of another scheme were taken for a path, an error would show its password.
        let may_hold_secret = text.contains("://") && text.contains(['@', '?']);
        match scheme.to_ascii_lowercase().as_str() {
            "pypi" => {
                Some(Self::Pypi { prefix: format!("{scheme}:"), requirement: rest.to_owned() })
            }
            "conda" => Some(Self::Conda { prefix: format!("{scheme}:"), spec: rest.to_owned() }),
            "docker" => Some(Self::Image(text.to_owned())),
            "http" | "https" => Some(Self::Url(text.to_owned())),
            _ => may_hold_secret.then(|| Self::Url(text.to_owned())),
        }
    }

    /// What the target's inventory keeps of it.
    pub fn origin(&self) -> Origin {
        let (medium, package) = match self {
            Self::StandardInput => (Medium::Pipe, None),
            Self::Path(_) => (Medium::Disk, None),
            Self::Installed(package) => (Medium::Disk, Some(package.name.as_str())),
            Self::Pypi { requirement, .. } => {
                (Medium::Network, Some(split_name(requirement.trim()).0))
            }
            Self::Conda { spec, .. } => (Medium::Network, Some(conda_name(spec))),
            Self::Image(_) | Self::Url(_) => (Medium::Network, None),
        };
        Origin { medium, package: package.map(str::to_owned) }
    }
}

impl InstalledPackage {
    /// Reads `name` or `name[extra,extra]`.
    fn parse(text: &str) -> Option<Self> {
        let (name, rest) = split_name(text);
        let extras = match rest {
            "" => "",
            _ => rest.trim_start().strip_prefix('[')?.strip_suffix(']')?,
        };
        let extras = extras.split(',').map(|extra| normalised_name(extra.trim()));
        name.starts_with(char::is_alphanumeric).then(|| Self {
            argument: text.to_owned(),
            name: name.to_owned(),
            extras: extras.filter(|extra| !extra.is_empty()).collect(),
        })
    }
}

/// Cuts a requirement such as `jax[cuda13]>=0.7` after the package's name.
pub fn split_name(text: &str) -> (&str, &str) {
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    text.split_at(text.find(|letter| !is_in_name(letter)).unwrap_or(text.len()))
}

/// The package's name in one of conda's match specs: `cupy` in `conda-forge::cupy=13.*`.
pub fn conda_name(spec: &str) -> &str {
    split_name(spec.rsplit_once("::").map_or(spec, |(_, rest)| rest).trim()).0
}

/// A package's name in the form in which names are compared (PEP 503): `My_.Kit` is `my-kit`.
pub fn normalised_name(name: &str) -> String {
    let parts: Vec<_> = name.split(['-', '_', '.']).filter(|part| !part.is_empty()).collect();
    parts.join("-").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::Inventory;

    fn parse(argument: &str) -> Target {
        Target::parse(Path::new(argument), false)
    }

    #[test]
    fn each_kind_is_told_from_its_spelling() {
        assert!(parse("-") == Target::StandardInput);
        let pypi = Target::Pypi { prefix: "PyPI:".into(), requirement: "torch==2.9.1".into() };
        assert!(parse("PyPI:torch==2.9.1") == pypi);
        let conda = Target::Conda { prefix: "conda:".into(), spec: "nvidia::nccl=2".into() };
        assert!(parse("conda:nvidia::nccl=2") == conda);
        assert!(parse("docker://ubuntu:24.04") == Target::Image("docker://ubuntu:24.04".into()));
        for url in ["https://example.org/k.whl", "HTTP:oops", "ftp://bob:secret@example.org/k"] {
            assert!(parse(url) == Target::Url(url.into()), "{url}");
        }
        for path in ["lib/k.so", "./torch", "torch==2.9.1", "ftp://example.org/k", "kit[fft", ""] {
            assert!(parse(path) == Target::Path(path.into()), "{path}");
        }
        let Target::Installed(package) = parse("JAX[cuda13, With_Tests]") else { panic!() };
        assert_eq!(package.name, "JAX");
        assert_eq!(package.extras, ["cuda13", "with-tests"]);
    }

    #[test]
    fn a_file_that_exists_is_a_path_whatever_it_is_called() {
        for name in ["torch", "pypi:torch", "https://example.org/k.whl"] {
            assert!(Target::parse(Path::new(name), true) == Target::Path(name.into()), "{name}");
        }
        assert!(Target::parse(Path::new("-"), true) == Target::StandardInput);
    }

    #[test]
    fn an_inventory_knows_the_package_that_was_asked_for() {
        let is_for_kit = |target: &str, origin| {
            let inventory = Inventory { target: target.into(), origin, ..Inventory::default() };
            inventory.is_for_package("my-kit")
        };
        for target in ["My_Kit[fft]", "site/my_kit", "dist/my_kit-1.0-py3-none-any.whl"] {
            assert!(is_for_kit(target, parse(target).origin()), "{target}");
            // A snapshot from an earlier release has no origin.
            assert!(is_for_kit(target, Origin::default()), "{target}");
        }
        for target in ["pypi:my.kit >=1", "https://example.org/my_kit-1.0-py3-none-any.whl"] {
            assert!(is_for_kit(target, parse(target).origin()), "{target}");
        }
        for target in ["conda:my-kit", "conda:https://example.org/channel::my_kit=1=cuda*"] {
            assert!(is_for_kit(target, parse(target).origin()), "{target}");
        }
        for target in ["my-kit-extras", "pypi:my", "my_kit/lib", "-"] {
            assert!(!is_for_kit(target, parse(target).origin()), "{target}");
        }
    }
}
