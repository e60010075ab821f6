//! Which of a wheel's requirements may hold GPU code. Before one is downloaded, only its name can tell.

use cuready_catalogue::frameworks::{Framework, TORCH, is_gpu_word, is_named_after};
use cuready_catalogue::libraries::LIBRARIES;

/// Words that packages of kernels have in their names, as in `sglang-kernel` and `flash-attn-4`.
const KERNEL_WORDS: [&str; 5] = ["attn", "flash", "gemm", "kernel", "kernels"];

/// How far a wheel's requirements are followed, the nearest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    /// To the packages that are named after it, which hold its code if it has none.
    OwnCode,
    /// To those, and to the frameworks that it is built on.
    Frameworks,
    /// To every package that may hold GPU code.
    Everything,
}

impl Reach {
    /// Whether it includes the package `name` among the requirements of the wheel `root`.
    pub fn includes(self, name: &str, root: &str) -> bool {
        is_named_after(name, root)
            || match self {
                Self::OwnCode => false,
                Self::Frameworks => is_foundation(name),
                Self::Everything => may_hold_code(name),
            }
    }
}

/// Whether it is a framework that others are built on, and not one's build for the CPU.
pub fn is_foundation(name: &str) -> bool {
    Framework::of_distribution(name).is_some_and(|framework| {
        let has_cuda_build = framework.builds.iter().any(|build| build.distribution() == name);
        framework.is_foundation() && (has_cuda_build || !framework.cpu_builds.contains(&name))
    })
}

/// Whether its name says that it is made for CUDA, so that a wheel cannot be judged without it.
pub fn is_for_cuda(name: &str) -> bool {
    is_foundation(name)
        || LIBRARIES.iter().any(|library| library.pypi == Some(name))
        || name.split('-').any(|word| word == "nvidia" || is_gpu_word(word))
}

/// Whether it is one of NVIDIA's libraries or tools, which frameworks bring with them.
pub fn is_nvidias(name: &str) -> bool {
    name.starts_with("nvidia-") || name.starts_with("cuda-")
}

/// Whether the table of releases has it.
pub fn is_tabled(name: &str) -> bool {
    cuready_releases::packages().any(|tabled| tabled == name)
}

/// Whether its name suggests GPU code. PyTorch's extensions are mostly named after it.
pub fn may_hold_code(name: &str) -> bool {
    is_for_cuda(name)
        || Framework::of_distribution(name).is_some()
        || is_tabled(name)
        || name.starts_with(TORCH.module)
        || name.split('-').any(|word| KERNEL_WORDS.contains(&word))
}
