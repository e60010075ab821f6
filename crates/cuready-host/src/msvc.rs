//! Microsoft's C++ compiler, which is the only one that nvcc takes on Windows.

use std::path::Path;

use cuready_loader::{Root, file_version, on_path};
use cuready_model::host::HostCompiler;
use cuready_model::path::path_text;

use crate::toolkit_search::children;
use crate::variable;

/// The compiler of the nvcc in the folder `bin`. `chosen` is the file or folder that a setting names.
pub fn called_by_nvcc(bin: &str, chosen: Option<String>) -> Option<HostCompiler> {
    let named = chosen.map(|path| match Path::new(&path) {
        folder if folder.is_dir() => folder.join("cl.exe"),
        file => file.to_owned(),
    });
    let path = named.filter(|path| path.is_file()).map(path_text).or_else(|| on_path("cl"))?;
    // Its messages are translated, but its file's version is not. 19.44 is an `_MSC_VER` of 1944.
    let [major, minor, ..] = file_version(path.as_ref()).unwrap_or_default().map(u32::from);
    let header = Root::default().text(format!("{bin}/../include/crt/host_config.h"));
    let newest_allowed = header.and_then(|header| newest_allowed(&header));
    Some(HostCompiler { path, is_clang: false, major: major * 100 + minor, newest_allowed })
}

/// Reads `#if _MSC_VER < 1910 || _MSC_VER >= 1940`, which older toolkits write with `>`.
fn newest_allowed(header: &str) -> Option<u32> {
    let (_, limit) = header.split_once("|| _MSC_VER >")?;
    let number: u32 = limit.trim_start_matches('=').split_whitespace().next()?.parse().ok()?;
    number.checked_sub(limit.starts_with('=').into())
}

/// The newest `cl.exe` of any Visual Studio or its Build Tools, in their usual folders.
pub fn installed() -> Option<String> {
    let programs = ["ProgramFiles", "ProgramFiles(x86)"].into_iter().filter_map(variable);
    let years =
        programs.flat_map(|folder| children(&Path::new(&folder).join("Microsoft Visual Studio")));
    let editions = years.flat_map(|year| children(&year));
    let toolsets = editions.flat_map(|edition| children(&edition.join("VC/Tools/MSVC")));
    let compilers = toolsets.map(|toolset| toolset.join("bin/Hostx64/x64/cl.exe"));
    compilers.filter(|path| path.is_file()).max_by_key(|path| file_version(path)).map(path_text)
}

#[cfg(test)]
mod tests {
    use super::newest_allowed;

    #[test]
    fn both_spellings_of_the_limit_are_read() {
        assert_eq!(newest_allowed("#if _MSC_VER < 1910 || _MSC_VER >= 1940\r\n"), Some(1939));
        assert_eq!(newest_allowed("#if _MSC_VER < 1600 || _MSC_VER > 1911\n"), Some(1911));
    }
}
