//! A library's version, from the name of its file or of the distribution that installed it.

use cuready_catalogue::libraries::{is_cuda_library, is_driver_library};
use cuready_model::path::{dll_stem, driver_version, file_name, version_suffix};

use crate::{Root, driver_version_of_dll, file_version};

pub fn in_name(real_path: &str) -> Option<String> {
    match is_driver_library(file_name(real_path)) {
        true => driver_version(real_path).map(String::from),
        false => {
            version_suffix(real_path).filter(|version| version.contains('.')).map(String::from)
        }
    }
}

pub fn of(root: &Root, real_path: &str) -> Option<String> {
    installed_by_pip(root, real_path).or_else(|| in_name(real_path)).or_else(|| in_dll(real_path))
}

/// The toolkit's DLLs record numbers such as 6.14.11.12060, which are not their release's.
fn in_dll(real_path: &str) -> Option<String> {
    match (dll_stem(real_path)?, file_name(real_path)) {
        (_, name) if is_driver_library(name) => {
            driver_version_of_dll(real_path.as_ref()).map(String::from)
        }
        (_, name) if is_cuda_library(name) => None,
        _ => file_version(real_path.as_ref()).map(|[a, b, c, _]| format!("{a}.{b}.{c}")),
    }
}

/// NVIDIA's wheels name each library by its soname alone, and install it below `nvidia/`.
fn installed_by_pip(root: &Root, real_path: &str) -> Option<String> {
    let (site, rest) = real_path.rsplit_once("/nvidia/")?;
    let row = format!("nvidia/{rest},");
    root.list(site).into_iter().find_map(|folder| {
        let stem = folder.strip_prefix("nvidia")?.strip_suffix(".dist-info")?;
        let record = root.text(format!("{site}/{folder}/RECORD"))?;
        let (_, version) = stem.rsplit_once('-')?;
        record.lines().any(|line| line.starts_with(&row)).then(|| version.to_owned())
    })
}
