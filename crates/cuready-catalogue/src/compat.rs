//! NVIDIA's forward-compatibility packages. Each holds a newer libcuda, which works with the kernel
//! modules of some older driver branches, and only on data-centre GPUs.

use cuready_arch::{Branch, CudaVersion, Gpu};

/// The `cuda-compat` package of one CUDA release.
#[derive(Debug)]
pub struct CompatPackage {
    /// The release whose driver its libcuda is from.
    pub cuda: CudaVersion,
    /// The older branches that it is known to work with.
    branches: &'static [u32],
}

/// In the order of preference: the lowest major release, and in CUDA 12 the most capable libcuda.
///
/// The branches for 12.9 and 13.2 are from the ELF note `.note.cuda.fwd_compatibility` of their
/// libcuda. The others are from `NVIDIA_REQUIRE_CUDA` in NVIDIA's container images of that release.
const PACKAGES: &[CompatPackage] = &[
    CompatPackage { cuda: CudaVersion::new(12, 9), branches: &[535, 550, 560, 565, 570] },
    CompatPackage { cuda: CudaVersion::new(12, 8), branches: &[470] },
    CompatPackage { cuda: CudaVersion::new(12, 0), branches: &[450, 470, 510, 515, 520] },
    CompatPackage { cuda: CudaVersion::new(13, 0), branches: &[535, 550, 565, 570, 575] },
    CompatPackage { cuda: CudaVersion::new(13, 2), branches: &[535, 570, 580, 590] },
];

impl CompatPackage {
    /// The package that lets the `installed` driver stand in for the `needed` one on all these GPUs.
    pub fn choose(gpus: &[Gpu], installed: Branch, needed: Branch) -> Option<&'static Self> {
        let serves = |package: &Self, gpu: &Gpu| {
            // The kernel module stays, so it must know the GPU itself.
            gpu.is_data_centre()
                && gpu.capability.first_driver() <= Some(installed)
                && !package.cuda.branch().has_dropped(gpu.capability)
        };
        PACKAGES.iter().find(|package| {
            package.cuda.branch() >= needed
                && package.branches.contains(&installed.0)
                && !gpus.is_empty()
                && gpus.iter().all(|gpu| serves(package, gpu))
        })
    }

    /// Its name in NVIDIA's repositories for apt and dnf.
    pub fn name(&self) -> String {
        format!("cuda-compat-{}-{}", self.cuda.major, self.cuda.minor)
    }

    /// The folder of its libraries, which the loader does not search by itself.
    pub fn folder(&self) -> String {
        format!("/usr/local/cuda-{}/compat", self.cuda)
    }
}
