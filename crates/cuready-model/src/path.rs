//! Paths as text. A snapshot holds another machine's paths, so nothing here asks the file system.

use std::path::Path;

use cuready_arch::DriverVersion;

/// A path of this machine as text. Its separator is `/` on every system, as in `C:/Windows`, so that
/// the same rules read the paths of both, wherever a snapshot is judged.
pub fn path_text(path: impl AsRef<Path>) -> String {
    let text = path.as_ref().to_string_lossy();
    if !cfg!(windows) {
        return text.into_owned();
    }
    // A path whose links have been resolved comes with a prefix that few programs take.
    let text = text.replacen(r"\\?\UNC\", "//", 1);
    text.trim_start_matches(r"\\?\").replace('\\', "/")
}

/// A file's name or path without its `.dll` or `.pyd`, in any case. `None` for any other file.
pub fn dll_stem(path: &str) -> Option<&str> {
    let (stem, ending) = path.rsplit_once('.')?;
    ["dll", "pyd"].iter().any(|own| ending.eq_ignore_ascii_case(own)).then_some(stem)
}

/// Whether a file's name is that of a shared library, on either system.
pub fn is_shared_library(path: &str) -> bool {
    file_name(path).contains(".so") || dll_stem(path).is_some()
}

/// Whether the file is a compiled Python module for Windows.
pub fn is_pyd(path: &str) -> bool {
    path.to_ascii_lowercase().ends_with(".pyd")
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// All but the last part of a path.
pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

/// The last part of a path in an inventory, where `!` steps into an archive.
pub fn innermost_name(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.rsplit(['/', '!']).next().unwrap_or(path)
}

/// Whether a folder of this name holds tests or examples, which a package's users do not load.
pub fn is_test_folder(name: &str) -> bool {
    matches!(name, "test" | "tests" | "examples" | "samples")
}

/// A member's name as a path below the archive's root.
pub fn member_name(raw: &[u8]) -> String {
    let name = String::from_utf8_lossy(raw);
    name.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

/// The `12.8.90` of `libcudart.so.12.8.90`.
pub fn version_suffix(path: &str) -> Option<&str> {
    let (_, version) = file_name(path).split_once(".so.")?;
    version.split('.').all(|part| part.parse::<u32>().is_ok()).then_some(version)
}

/// The `580.65.06` of `libcuda.so.580.65.06`. On WSL and Jetson the name has no such version.
pub fn driver_version(real_path: &str) -> Option<DriverVersion> {
    let version = DriverVersion::parse(version_suffix(real_path)?)?;
    version.branch().is_some_and(|branch| branch.0 >= 100).then_some(version)
}
