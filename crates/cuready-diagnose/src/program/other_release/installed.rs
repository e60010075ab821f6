//! What is installed beside a package, as far as the targets show it.

use cuready_arch::CudaVersion;
use cuready_catalogue::frameworks::{Build, TORCH};
use cuready_catalogue::releases::release_numbers;
use cuready_model::inventory::{Binary, Inventory, Package};

use super::requirement::Allowed;

/// The distributions of some targets.
#[derive(Clone, Copy)]
pub struct Installed<'a>(pub &'a [&'a Inventory]);

impl<'a> Installed<'a> {
    pub fn package(self, name: &str) -> Option<&'a Package> {
        self.packages().map(|(package, _)| package).find(|package| package.name == name)
    }

    /// Each distribution, with its `Requires-Dist` lines.
    fn packages(self) -> impl Iterator<Item = (&'a Package, &'a [String])> {
        self.0.iter().flat_map(|inventory| {
            inventory.distributions.iter().map(|package| {
                let metadata = inventory.metadata_of(package);
                (&**package, metadata.map_or(&[][..], |metadata| &metadata.requirements))
            })
        })
    }

    /// The packages that require another version of `name` than this one.
    pub fn objectors(self, name: &str, version: &str) -> impl Iterator<Item = &'a Package> {
        let objects = move |lines: &[String]| {
            Allowed::of(lines, name).is_some_and(|allowed| !allowed.contains(version))
        };
        self.packages().filter(move |(_, lines)| objects(lines)).map(|(package, _)| package)
    }

    pub fn binaries(self, package: &'a Package) -> impl Iterator<Item = &'a Binary> {
        let all = self.0.iter().flat_map(|inventory| &inventory.binaries);
        all.filter(move |binary| binary.package.as_deref() == Some(package))
    }

    pub fn is_from_conda(self, package: &Package) -> bool {
        let mut metadata = self.0.iter().filter_map(|inventory| inventory.metadata_of(package));
        metadata.any(|metadata| metadata.installer.as_deref() == Some("conda"))
    }

    /// Whether the package's files show another system than Linux on x86-64, which the table is for.
    pub fn is_for_other_system(self, package: &'a Package) -> bool {
        let signs = ["aarch64", "ppc64le", "win_amd64", "win_arm64", ".dll", ".pyd"];
        let mut paths = self.binaries(package).map(|binary| &binary.path);
        paths.any(|path| signs.iter().any(|sign| path.contains(sign)))
    }

    /// The CUDA release of the installed PyTorch. `None` if it has no CUDA, or does not show which.
    pub fn cuda_of_torch(self, torch: &'a Package) -> Option<CudaVersion> {
        let scanned = || self.binaries(torch).filter_map(|binary| binary.traits.toolkit).max();
        self.declared_cuda_of_torch(torch).or_else(scanned)
    }

    /// The same by its label or its requirements. Its code shows only the oldest release that it can be.
    pub fn declared_cuda_of_torch(self, torch: &Package) -> Option<CudaVersion> {
        let (_, lines) = self.packages().find(|(package, _)| *package == torch)?;
        labelled_build(torch).map(|build| build.cuda).or(required_cuda(lines))
    }
}

/// The build on PyTorch's indexes that a version such as `2.9.1+cu126` came from.
pub fn labelled_build(package: &Package) -> Option<&'static Build> {
    let (_, label) = package.version.as_ref()?.split_once('+')?;
    let mut builds = TORCH.builds.iter().filter(|_| package.name == TORCH.module);
    builds.find(|build| build.label().as_deref() == Some(label))
}

/// The CUDA release that a wheel's requirements pin. From CUDA 13 on, its code shows only the major one.
pub fn required_cuda(lines: &[String]) -> Option<CudaVersion> {
    let mut pins = ["cuda-toolkit", "nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12"].into_iter();
    pins.find_map(|name| CudaVersion::parse(&Allowed::of(lines, name)?.only()?))
}

/// The 12 of Python 3.12, from the folder that a package is installed in or from its wheel's name.
pub fn python_of(package: &Package) -> Option<u32> {
    let after = |start| Some(package.location.rsplit_once(start)?.1);
    let is_for_one_python = !package.location.contains("-abi3-");
    let digits = after("/python3.").or(after("-cp3").filter(|_| is_for_one_python))?;
    release_numbers(digits).first().copied()
}

/// A version without a label such as `+cu126`.
pub fn release_of(package: &Package) -> Option<&str> {
    package.version.as_deref()?.split('+').next()
}
