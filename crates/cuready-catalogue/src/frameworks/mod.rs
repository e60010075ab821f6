//! Python frameworks that use the GPU, and the CUDA builds that their makers publish.

mod choose;
mod support;
mod table;

use cuready_arch::{Compression, CudaVersion, Image, ImageKind, Target};

pub use self::choose::{Choice, Wanted};
pub use self::support::{LeastCapability, LibraryUse, Usage};
pub use self::table::{FRAMEWORKS, TORCH};

/// Where PyTorch's makers have an index for each release of CUDA.
pub const TORCH_INDEXES: &str = "https://download.pytorch.org/whl";

/// A framework.
#[derive(Debug)]
pub struct Framework {
    /// Its makers' name for it.
    pub name: &'static str,
    /// The name that it is imported by, which people also give as a target.
    pub module: &'static str,
    /// The distributions that it consists of or comes as. A name that ends in `*` is a prefix.
    pub distributions: &'static [&'static str],
    /// Those of them that may have been built without CUDA.
    pub cpu_builds: &'static [&'static str],
    /// The distribution that every build needs, if the GPU code is in a plug-in beside it.
    pub core: Option<&'static str>,
    /// The packages that must come from the same index as the framework.
    pub companions: &'static [&'static str],
    /// Its shared libraries that an extension links, without `lib` and `.so`.
    pub libraries: &'static [&'static str],
    /// Whether its CUDA builds exist only for Linux.
    pub is_only_for_linux: bool,
    /// Whether it compiles its kernels at run time, even if its binaries do not show that.
    pub compiles_at_run_time: bool,
    /// The oldest GPU that it supports.
    pub least_capability: Option<LeastCapability>,
    /// The libraries whose use on a GPU is not what their targets suggest.
    pub library_uses: &'static [LibraryUse],
    /// How to build it for one GPU.
    pub build_tool: BuildTool,
    /// Its published CUDA builds, in the order of preference.
    pub builds: &'static [Build],
    /// The variable and value that turn CUDA on, if the installer builds it from its source.
    pub cuda_switch: Option<(&'static str, &'static str)>,
    /// Where its makers publish builds that are not listed here.
    pub other_builds: Option<&'static str>,
}

/// A range of a framework's releases that are built with one CUDA release for the same targets.
#[derive(Debug)]
pub struct Build {
    /// The first release, and the last that is known.
    pub releases: (&'static str, &'static str),
    /// The toolkit that builds it.
    pub cuda: CudaVersion,
    /// Its machine code as `90` or `90a`, and its PTX as `p90`.
    pub targets: &'static str,
    /// What to ask the installer for, with any extras.
    pub package: &'static str,
    /// Where it is published.
    pub channel: Channel,
    /// The versions of Python that its last release supports. It is empty where conda sees to that.
    pub python: &'static str,
    /// The major version of cuDNN that it needs, if its own requirements do not pick one that
    /// suits every target.
    pub cudnn: Option<u32>,
    /// Further packages that must be held to a series of versions.
    pub also: &'static [(&'static str, &'static str)],
    /// Whether it relies on an installed toolkit, since it brings no CUDA libraries.
    pub needs_toolkit: bool,
}

/// Where a build is published.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Channel {
    /// PyPI.
    PyPi,
    /// PyTorch's index for the CUDA release. Its versions end in a label such as `+cu126`.
    PyTorchIndex,
    /// Its makers' index, which also has the packages that it requires. Its versions have no
    /// label, so an installer takes another build of the same release for this one.
    Index(&'static str),
    /// The same, but the packages that it requires must come from PyPI in a step of their own.
    /// [`Build::also`] and [`Build::cudnn`] name those that differ between its builds.
    WheelsOnly(&'static str),
    /// PyPI, with further wheels on this page.
    Links(&'static str),
    /// conda-forge.
    CondaForge,
}

/// How a build from source is told which GPU to build for.
///
/// In both fields, `{sm}` stands for the 86 of `sm_86`, `{dotted}` for 8.6, `{ptx}` for the number
/// of the GPU's PTX target, and `{install}` for `pip install` or its like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BuildTool {
    /// The name and value of a variable to set for the command.
    pub variable: Option<(&'static str, &'static str)>,
    /// The command.
    pub command: &'static str,
}

impl BuildTool {
    /// CMake.
    pub const CMAKE: Self =
        Self { variable: None, command: "cmake -DCMAKE_CUDA_ARCHITECTURES={sm} .." };
    /// A script or a makefile that calls nvcc.
    pub const NVCC: Self =
        Self { variable: None, command: "nvcc -gencode arch=compute_{ptx},code=sm_{sm} ..." };
    /// One call of nvcc, for a fatbin, cubin or PTX file.
    pub const FATBIN: Self = Self {
        variable: None,
        command: "nvcc -fatbin -gencode arch=compute_{ptx},code=sm_{sm} kernel.cu",
    };
}

/// Whether one word of a package's or an extra's name marks it as for the GPU: `gpu`, `cuda12`, `cu126`.
pub fn is_gpu_word(word: &str) -> bool {
    let is_release = word.strip_prefix("cu").is_some_and(|digits| digits.parse::<u32>().is_ok());
    word == "gpu" || word.starts_with("cuda") || is_release
}

/// Whether a package's name is made from another's, as `libcuml-cu12` is from `cuml-cu12` and
/// `sgl-kernel` from `sglang`. A package of Python code keeps its GPU code in such a one. Both
/// names must be normalised.
pub fn is_named_after(name: &str, other: &str) -> bool {
    let first_word = |name: &'_ str| name.split('-').next().unwrap_or_default().to_owned();
    let (word, others) = (first_word(name), first_word(other));
    // These words start the names of many unrelated packages.
    let is_generic = others == "nvidia" || others == "python" || is_gpu_word(&others);
    let stem = word.strip_prefix("pylib").or(word.strip_prefix("lib")).unwrap_or(&word);
    let abbreviation = name.strip_suffix("-kernel").or(name.strip_suffix("-kernels"));
    !is_generic
        && (word == others
            || stem == others.strip_prefix("pylib").unwrap_or(&others)
            || abbreviation.is_some_and(|short| short.len() >= 3 && others.starts_with(short)))
}

impl Framework {
    /// Whether other packages are built on it, so that they fail where it does. Only for such
    /// frameworks are the published builds listed.
    pub fn is_foundation(&self) -> bool {
        !self.builds.is_empty()
    }

    /// The framework that a distribution belongs to. The name must be normalised.
    pub fn of_distribution(name: &str) -> Option<&'static Self> {
        FRAMEWORKS.iter().find(|framework| framework.has_distribution(name))
    }

    /// The framework that a shared library such as `libtorch_cpu.so` is part of.
    pub fn of_library(name: &str) -> Option<&'static Self> {
        let stem = crate::libraries::family(name)?;
        let is_own = |framework: &&Self| {
            framework.libraries.contains(&stem)
                || stem.strip_prefix(framework.module) == Some("_framework")
        };
        FRAMEWORKS.iter().find(is_own)
    }

    /// The framework that is imported by this name.
    pub fn of_module(name: &str) -> Option<&'static Self> {
        FRAMEWORKS.iter().find(|framework| framework.module == name)
    }

    /// Whether the distribution is one of this framework's.
    pub fn has_distribution(&self, name: &str) -> bool {
        self.distributions.iter().any(|pattern| crate::stack::is_match(pattern, name))
    }
}

impl Build {
    /// The name of its distribution: its package without the extras.
    pub fn distribution(&self) -> &'static str {
        self.package.split('[').next().unwrap_or(self.package)
    }

    /// Its GPU code, in the form that the scanner gives for a file.
    pub fn images(&self) -> Vec<Image> {
        let image = |word: &str| {
            let (target, kind) = match word.strip_prefix('p') {
                Some(target) => (target, ImageKind::Ptx(self.cuda.branch().isa()?)),
                None => (word, ImageKind::Sass { toolkit: Some(self.cuda) }),
            };
            Some(Image { target: Target::parse(target)?, kind, compression: Compression::None })
        };
        self.targets.split(' ').filter_map(image).collect()
    }

    /// The label at the end of its versions, such as the `cu126` of `2.9.1+cu126`.
    pub fn label(&self) -> Option<String> {
        let CudaVersion { major, minor } = self.cuda;
        (self.channel == Channel::PyTorchIndex).then(|| format!("cu{major}{minor}"))
    }

    /// A release's version in this build, such as `2.9.1+cu126`. Any other label is dropped.
    pub fn version_of(&self, release: &str) -> String {
        let release = release.split('+').next().unwrap_or(release);
        self.label().map_or(release.to_owned(), |label| format!("{release}+{label}"))
    }

    /// The index that has it, if PyPI does not.
    pub fn index(&self) -> Option<String> {
        match self.channel {
            Channel::PyTorchIndex => self.label().map(|label| format!("{TORCH_INDEXES}/{label}")),
            Channel::Index(url) | Channel::WheelsOnly(url) => Some(url.to_owned()),
            Channel::PyPi | Channel::Links(_) | Channel::CondaForge => None,
        }
    }

    /// Whether one command installs it together with the packages that it requires.
    pub fn installs_in_one_step(&self) -> bool {
        !matches!(self.channel, Channel::WheelsOnly(_))
    }
}
