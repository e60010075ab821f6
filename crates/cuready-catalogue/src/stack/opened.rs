//! The CUDA libraries that packages open by name, so that no list of needed libraries shows them.

use super::is_match;
use crate::libraries::{Library, Origin};
use crate::releases::{EVERY_RELEASE, Releases, is_among};

/// Releases of a package that open CUDA libraries by name.
#[derive(Debug)]
pub struct Opener {
    /// The distribution. A `*` stands for any text.
    pub distribution: &'static str,
    /// Its releases that do so.
    pub releases: Releases,
    /// How the name of the file that opens them starts. That file's own search path applies.
    pub file: &'static str,
    /// The same for its build for Windows, if it has one with CUDA. Each of those also looks in the
    /// `bin` folder under `CUDA_PATH`.
    pub dll: Option<&'static str>,
    /// The major release of CUDA, unless the distribution's name has it.
    pub cuda: Option<u32>,
    /// The major version of cuDNN, if that is among the libraries.
    pub cudnn: Option<u32>,
    /// The stems of the libraries without which it cannot use the GPU.
    pub required: &'static [&'static str],
    /// The stems of those that only some programs need.
    pub optional: &'static [&'static str],
    /// Whether it also looks in NVIDIA's Python packages.
    pub searches_packages: bool,
    /// Whether it also looks in the toolkit's folder.
    pub searches_toolkit: bool,
    /// Whether it imports PyTorch if that is installed, which loads PyTorch's libraries.
    pub imports_torch: bool,
}

const PLAIN: Opener = Opener {
    distribution: "",
    releases: EVERY_RELEASE,
    file: "",
    dll: None,
    cuda: None,
    cudnn: None,
    required: &[],
    optional: &[],
    searches_packages: false,
    searches_toolkit: false,
    imports_torch: false,
};

// The names in its library, `cublas_stub.cc` and `specs/model_spec.py`. Its cuDNN is covered by `cudnn_parts`.
const CTRANSLATE2: Opener = Opener {
    distribution: "ctranslate2",
    file: "libctranslate2",
    dll: Some("ctranslate2.dll"),
    required: &["cublas"],
    imports_torch: true,
    ..PLAIN
};

// `_check_cuda_versions` and `_load_nvidia_libraries` in the plug-in's `__init__.py`.
const JAX: Opener = Opener {
    distribution: "jax-cuda*-pjrt",
    file: "xla_cuda_plugin",
    required: &["cudart", "cublas", "cudnn", "cufft", "cupti", "cusparse"],
    optional: &["cusolver"],
    searches_packages: true,
    ..PLAIN
};

// `TryDlopenCUDALibraries` in its `dlopen_checker.cc`. Its search path has NVIDIA's Python packages.
const TENSORFLOW: Opener = Opener {
    distribution: "tensorflow",
    file: "libtensorflow_framework",
    cuda: Some(12),
    required: &["cudart", "cublas", "cufft", "cusolver", "cusparse", "cudnn"],
    searches_packages: true,
    ..PLAIN
};

// `cupy_backends/cuda/libs` in its wheels. From 14 on it asks NVIDIA's `cuda-pathfinder`.
const CUPY: Opener = Opener {
    distribution: "cupy-cuda*x",
    file: "nvrtc.",
    dll: Some("nvrtc."),
    required: &["nvrtc"],
    optional: &["cublas", "curand", "cusolver", "cusparse"],
    ..PLAIN
};

const OPENERS: &[Opener] = &[
    Opener { releases: ("3", "3"), cuda: Some(11), ..CTRANSLATE2 },
    Opener { releases: ("4", "4"), cuda: Some(12), ..CTRANSLATE2 },
    Opener { releases: ("", "0.4.28"), cudnn: Some(8), ..JAX },
    Opener { releases: ("0.4.29", ""), cudnn: Some(9), ..JAX },
    Opener { releases: ("2.15", "2.17"), cudnn: Some(8), ..TENSORFLOW },
    Opener { releases: ("2.18", "2.22"), cudnn: Some(9), ..TENSORFLOW },
    Opener { releases: ("13", "13"), ..CUPY },
    Opener { releases: ("14", ""), searches_packages: true, searches_toolkit: true, ..CUPY },
];

/// Plug-ins that link CUDA's libraries, in packages that load those only if the program asks. Each
/// is a file's name and what the program would call. From `__init__.py` in ONNX Runtime's wheels.
pub const PLUG_INS: &[(&str, &str)] = &[
    ("libonnxruntime_providers_cuda.so", "onnxruntime.preload_dlls()"),
    ("onnxruntime_providers_cuda.dll", "onnxruntime.preload_dlls()"),
];

/// The parts that a major version of cuDNN opens for a convolution. Its main library only dispatches
/// to them, and some wheels bring that library alone.
pub fn cudnn_parts(major: u32, is_windows: bool) -> Vec<String> {
    let parts: &[_] = match major {
        8 => &["ops_infer", "cnn_infer"],
        9 => &["graph", "ops", "cnn"],
        _ => &[],
    };
    let name = |part| match is_windows {
        true => format!("cudnn_{part}64_{major}.dll"),
        false => format!("libcudnn_{part}.so.{major}"),
    };
    parts.iter().map(name).collect()
}

/// The major release of CUDA in a name such as `cupy-cuda12x` or `nvidia-cudnn-cu13`.
pub fn cuda_in_name(distribution: &str) -> Option<u32> {
    distribution.split('-').find_map(|word| {
        let digits = word.strip_prefix("cuda").or_else(|| word.strip_prefix("cu"))?;
        digits.get(..2)?.parse().ok().filter(|major| (10..30).contains(major))
    })
}

impl Opener {
    /// The entry for a release of a package.
    pub fn of(distribution: &str, version: &str) -> Option<&'static Self> {
        let mut openers = OPENERS.iter();
        openers
            .find(|row| is_match(row.distribution, distribution) && is_among(row.releases, version))
    }

    /// The name by which it opens the library with this stem, under a major release of CUDA.
    pub fn soname(&self, stem: &str, cuda_major: u32, is_windows: bool) -> Option<String> {
        let number = match Library::of_file(&format!("lib{stem}.so"))?.origin {
            // Under CUDA 11 the other libraries' sonames have a minor number too.
            Origin::Toolkit(_) if cuda_major == 11 && stem != "cublas" => return None,
            Origin::Toolkit(numbers) => (*numbers.get(cuda_major.checked_sub(11)? as usize)?)?,
            _ => self.cudnn?,
        };
        Some(match stem {
            _ if !is_windows => format!("lib{stem}.so.{number}"),
            "nvrtc" => format!("nvrtc64_{number}0_0.dll"),
            _ => format!("{stem}64_{number}.dll"),
        })
    }
}
