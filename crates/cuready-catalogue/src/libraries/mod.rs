//! NVIDIA's libraries: how to know one by its file's name, and which package supplies it.

mod table;
mod tools;

use cuready_arch::{Capability, CudaVersion};

pub use self::table::{CUDNN, LIBRARIES};
pub use self::tools::{TOOL_FOLDERS, TOOLS, is_tool};
use crate::frameworks::BuildTool;

/// The driver API.
pub const LIBCUDA: &str = "libcuda.so.1";
/// The management library.
pub const NVML: &str = "libnvidia-ml.so.1";
/// The driver's PTX compiler, which libcuda opens itself.
pub const JIT_COMPILER: &str = "libnvidia-ptxjitcompiler.so.1";

/// The driver API on Windows.
pub const NVCUDA: &str = "nvcuda.dll";
/// The management library on Windows.
pub const NVML_DLL: &str = "nvml.dll";
/// The driver API's name on the system that this program runs on.
pub const LIBCUDA_HERE: &str = if cfg!(windows) { NVCUDA } else { LIBCUDA };
/// The management library's name on that system.
pub const NVML_HERE: &str = if cfg!(windows) { NVML_DLL } else { NVML };

/// The major releases of CUDA for which NVIDIA publishes Python packages.
const PACKAGED_RELEASES: [u32; 3] = [11, 12, 13];

/// One of NVIDIA's libraries, which can be several files.
#[derive(Debug)]
pub struct Library {
    /// NVIDIA's name for it.
    pub name: &'static str,
    /// How its files' names start, after `lib`. Case does not matter, and the longest match wins.
    pub stems: &'static [&'static str],
    /// What it comes with.
    pub origin: Origin,
    /// Whether everyday operations call it. If so, a program fails in part where the library does.
    pub is_essential: bool,
    /// Its package on PyPI, without the suffix such as `-cu12`.
    pub pypi: Option<&'static str>,
    /// The folder below `site-packages` in which that package puts it.
    pub folder: Option<&'static str>,
    /// The folder that older versions of that package used, if it is not below `nvidia`.
    pub old_folder: Option<&'static str>,
    /// Its package on conda-forge.
    pub conda: Option<&'static str>,
    /// How to build it, if its source is open.
    pub build_tool: Option<BuildTool>,
    /// The last series of versions for the GPUs before Turing, where later ones keep the soname.
    pub last_before_turing: Option<&'static str>,
}

/// What a library comes with. A soname's number is the 12 of `libcublas.so.12`.
#[derive(Debug, PartialEq)]
pub enum Origin {
    /// The driver. No pip or conda package has it.
    Driver,
    /// The toolkit. These are its soname's numbers under CUDA 11, 12 and 13, or `None` where there
    /// is no package of it.
    Toolkit([Option<u32>; 3]),
    /// It is released by itself, and its soname's number is its major version. Each such version is
    /// listed, oldest first, with the major releases of CUDA for which it is packaged.
    Separate(&'static [(u32, &'static [u32])]),
    /// It is a part of the driver or of a tool that programs do not need, or a static library.
    /// Scans must not take it for a program's own code, but the loader's search for it is not checked.
    Accessory,
}

/// The packages that supply a library.
#[derive(Debug, PartialEq)]
pub struct Supply {
    /// The name on PyPI.
    pub pypi: Option<String>,
    /// The folder below `site-packages` in which that package puts the library.
    pub folder: Option<&'static str>,
    /// The name on conda-forge.
    pub conda: Option<&'static str>,
    /// How the package's version must start, such as `8`, where the name alone does not settle it.
    pub series: Option<String>,
}

/// Where a package's build for Windows has its DLLs, given where the one for Linux has its libraries.
pub fn folder_on_windows(folder: &str) -> String {
    let folder = folder.replace("cu13/lib", "cu13/bin/x86_64");
    folder.strip_suffix("/lib").map_or(folder.clone(), |package| format!("{package}/bin"))
}

/// The `cublas` of `libcublas.so.12` and of `cublas64_12.dll`. For `nvcuda.dll` it is `cuda`.
pub fn family(name: &str) -> Option<&str> {
    if name.eq_ignore_ascii_case(NVCUDA) {
        return Some("cuda");
    }
    if let Some((stem, _)) =
        name.rsplit_once('.').filter(|(_, end)| end.eq_ignore_ascii_case("dll"))
    {
        let is_number = |at: &usize| stem[at + 1..].starts_with(|c: char| c.is_ascii_digit());
        let numbers = stem.match_indices('_').map(|(at, _)| at).find(is_number);
        return Some(stem[..numbers.unwrap_or(stem.len())].trim_end_matches("64"));
    }
    let (stem, version) = name.strip_prefix("lib")?.split_once(".so")?;
    version.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit()).then_some(stem)
}

/// The 12 of `libcublas.so.12`, of `cublas64_12.dll` and of `nvrtc64_120_0.dll`.
pub fn soname_number(name: &str) -> Option<u32> {
    let Some(stem) = name.strip_suffix(".dll") else {
        return name.split_once(".so.")?.1.split('.').next()?.parse().ok();
    };
    // Some DLLs have the minor version too, and no dot before it.
    match stem.split('_').find_map(|part| part.parse().ok())? {
        number @ 80.. => Some(number / 10),
        number => Some(number),
    }
}

/// Whether a file's name is that of a shared library that comes with the driver.
pub fn is_driver_library(name: &str) -> bool {
    family(name).and(Library::of_file(name)).is_some_and(|library| library.origin == Origin::Driver)
}

/// Whether a file's name is that of a shared CUDA library, the driver's included.
pub fn is_cuda_library(name: &str) -> bool {
    let Some((family, library)) = family(name).zip(Library::of_file(name)) else { return false };
    // Windows' own `npptools.dll` starts like NPP's. NVIDIA's DLLs have a number, or just their stem.
    let is_lookalike = name.len() == family.len() + ".dll".len()
        && !library
            .stems
            .iter()
            .any(|stem| stem.trim_end_matches(".dll").eq_ignore_ascii_case(family));
    library.origin != Origin::Accessory && !is_lookalike
}

/// The release of CUDA that a library's soname stands for. `None` if several releases share that
/// soname, as 12 and 13 do `libcusparse.so.12`.
pub fn release_of(name: &str) -> Option<CudaVersion> {
    let Origin::Toolkit(numbers) = Library::of_file(name)?.origin else { return None };
    let (number, releases) = (soname_number(name)?, PACKAGED_RELEASES.into_iter().zip(numbers));
    if releases.clone().all(|(major, number)| number.is_none_or(|number| number == major)) {
        // This also reads releases from before and after the table, as in `libcudart.so.10.2`.
        let version = name.split_once(".so.").and_then(|(_, version)| CudaVersion::parse(version));
        return Some(version.unwrap_or(CudaVersion::new(number, 0)));
    }
    let mut matching = releases.filter(|(_, theirs)| *theirs == Some(number));
    let (major, _) = matching.next()?;
    // The first number in the table can be that of earlier releases too.
    (major > PACKAGED_RELEASES[0] && matching.next().is_none()).then(|| CudaVersion::new(major, 0))
}

impl Library {
    /// The library that a file belongs to: `libcublasLt.so.12`, `libcublas_static.a` or `cublas64_12.dll`.
    pub fn of_file(name: &str) -> Option<&'static Self> {
        let is = |part: Option<&str>, text: &str| {
            part.is_some_and(|part| part.eq_ignore_ascii_case(text))
        };
        let rest = match name.get(3..) {
            Some(rest) if is(name.get(..3), "lib") => rest,
            _ if is(name.get(name.len().saturating_sub(4)..), ".dll") => name,
            _ => return None,
        };
        let stems = LIBRARIES
            .iter()
            .flat_map(|library| library.stems.iter().map(move |stem| (stem, library)));
        let matching = stems.filter(|(stem, _)| is(rest.get(..stem.len()), stem));
        matching.max_by_key(|(stem, _)| stem.len()).map(|(_, library)| library)
    }

    /// The library in a package on PyPI, such as `nvidia-cudnn-cu12`.
    pub fn of_pypi(name: &str) -> Option<&'static Self> {
        let is_its = |base: &str| {
            let suffix = name.strip_prefix(base);
            suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with("-cu1"))
        };
        LIBRARIES.iter().find(|library| library.pypi.is_some_and(is_its))
    }

    /// The series of its major version that runs on all these GPUs, such as `9` or `9.10`.
    pub fn series(&self, major: u32, gpus: &[Capability]) -> String {
        let has_old_gpu = gpus.iter().any(|gpu| *gpu < Capability::TURING);
        let last = self.last_before_turing.filter(|last| last.starts_with(&format!("{major}.")));
        last.filter(|_| has_old_gpu).map_or(major.to_string(), str::to_owned)
    }

    /// Whether this series is its newest major version, which an installer picks by itself.
    pub fn is_newest(&self, series: &str) -> bool {
        matches!(self.origin, Origin::Separate([.., (newest, _)]) if newest.to_string() == series)
    }

    /// The packages with its file `name`, for that major release of CUDA and those GPUs.
    pub fn supply(&self, name: &str, cuda_major: u32, gpus: &[Capability]) -> Option<Supply> {
        let number = soname_number(name)?;
        let suffixed = self.pypi.map(|base| format!("{base}-cu{cuda_major}"));
        let supply =
            Supply { pypi: suffixed, folder: self.folder, conda: self.conda, series: None };
        match self.origin {
            Origin::Driver | Origin::Accessory => None,
            Origin::Separate(versions) => {
                let (_, releases) = versions.iter().find(|(major, _)| *major == number)?;
                let series = Some(self.series(number, gpus));
                releases.contains(&cuda_major).then_some(Supply { series, ..supply })
            }
            Origin::Toolkit(numbers) => {
                let listed = PACKAGED_RELEASES.iter().position(|major| *major == cuda_major);
                let is_packaged = listed.map_or(cuda_major > 13, |at| numbers[at] == Some(number));
                is_packaged.then(|| match cuda_major {
                    // On conda-forge, CUDA 11's libraries are all in one package.
                    11 => Supply { conda: Some("cudatoolkit"), ..supply },
                    12 => supply,
                    // From CUDA 13 on the name has no suffix, so the version must choose the release.
                    // A soname that ends in 0 does not follow its package's version.
                    _ => Supply {
                        pypi: self.pypi.map(str::to_owned),
                        folder: listed.map(|_| "nvidia/cu13/lib"),
                        series: listed.filter(|_| number > 0).map(|_| number.to_string()),
                        ..supply
                    },
                })
            }
        }
    }
}
