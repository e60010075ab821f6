//! The DLLs that programs on Windows need and that are not NVIDIA's.
//!
//! The names are from Microsoft's "Determine which DLLs to redistribute" and "Windows API sets".

/// A release of the Visual C++ runtime, which is installed apart from Windows.
#[derive(Debug, PartialEq)]
pub struct Redistributable {
    /// The number in its DLLs' names.
    number: &'static str,
    /// The years that it is named after.
    pub years: &'static str,
    /// Its id for `winget`.
    pub package: &'static str,
}

const REDISTRIBUTABLES: [Redistributable; 4] = [
    Redistributable {
        number: "140",
        years: "2015 and later",
        package: "Microsoft.VCRedist.2015+.x64",
    },
    Redistributable { number: "120", years: "2013", package: "Microsoft.VCRedist.2013.x64" },
    Redistributable { number: "110", years: "2012", package: "Microsoft.VCRedist.2012.x64" },
    Redistributable { number: "100", years: "2010", package: "Microsoft.VCRedist.2010.x64" },
];
/// How the names of its DLLs start.
pub const RUNTIME_STEMS: [&str; 7] =
    ["vcruntime", "msvcp", "msvcr", "vcomp", "concrt", "vcamp", "vccorlib"];

/// The C++ library of the current runtime.
pub const CXX_RUNTIME: &str = "msvcp140.dll";
/// Code that this release of the compiler or a later one has built crashes at its first mutex if
/// [`CXX_RUNTIME`] is older (microsoft/STL#4730).
pub const FIRST_WITH_NEW_MUTEX: &str = "14.40";

/// A DLL that no runtime has, with what it is and how to do without it.
pub struct Stray {
    /// Its name, in lower case.
    pub name: &'static str,
    /// What it is.
    pub meaning: &'static str,
    /// A release of a package that needs it by mistake, and the next one, which does not.
    pub mended_in: Option<(&'static str, &'static str, &'static str)>,
}

const STRAYS: [Stray; 2] = [
    Stray {
        name: "libomp140.x86_64.dll",
        meaning: "it is LLVM's OpenMP library, which comes only with Visual Studio's C++ tools",
        mended_in: Some(("torch", "2.4.0", "2.4.1")),
    },
    Stray {
        name: "zlibwapi.dll",
        meaning: "it is a build of zlib, which some releases of cuDNN 8 need and do not bring",
        mended_in: None,
    },
];

/// The number and the rest of a runtime's name: `140` and `_1` for `VCRUNTIME140_1.dll`.
fn runtime_parts(name: &str) -> Option<(String, String)> {
    let name = name.to_ascii_lowercase();
    let rest =
        RUNTIME_STEMS.iter().find_map(|stem| name.strip_prefix(stem))?.strip_suffix(".dll")?;
    let (number, rest) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    Some((number.to_owned(), rest.to_owned()))
}

impl Redistributable {
    /// The one that installs this DLL.
    pub fn of(name: &str) -> Option<&'static Self> {
        let (number, rest) = runtime_parts(name).filter(|_| !is_debug_runtime(name))?;
        // A wheel's own copy has a hash in its name.
        let is_plain = rest.is_empty() || rest.starts_with('_');
        REDISTRIBUTABLES.iter().find(|release| is_plain && release.number == number)
    }
}

impl Stray {
    /// Whether this release of a package needs such a DLL by mistake.
    pub fn is_needed_by(package: &str, version: &str) -> bool {
        let mut mistakes = STRAYS.iter().filter_map(|stray| stray.mended_in);
        mistakes
            .any(|(name, faulty, _)| name == package && version.split('+').next() == Some(faulty))
    }

    /// The entry for a DLL.
    pub fn of(name: &str) -> Option<&'static Self> {
        STRAYS.iter().find(|stray| name.eq_ignore_ascii_case(stray.name))
    }
}

/// Whether the DLL is the runtime of a debug build, which only Visual Studio installs.
pub fn is_debug_runtime(name: &str) -> bool {
    let is_marked =
        |(_, rest): (String, String)| matches!(&*rest, "d" | "_1d" | "_2d" | "d_atomic_wait");
    name.eq_ignore_ascii_case("ucrtbased.dll") || runtime_parts(name).is_some_and(is_marked)
}

/// Whether Windows resolves this name without a search: an API set, or a side-by-side assembly
/// that a manifest chooses.
pub fn needs_no_search(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with("api-")
        || name.starts_with("ext-")
        || runtime_parts(&name).is_some_and(|(number, _)| number == "80" || number == "90")
}

/// Whether every Python for Windows brings this DLL, and has loaded it or has it beside its program.
pub fn comes_with_python(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with("python3") || name == "vcruntime140.dll"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtime_is_known_by_its_name_in_any_case() {
        let years = |name| Redistributable::of(name).map(|release| release.years);
        for name in ["MSVCP140_ATOMIC_WAIT.dll", "vcruntime140_1.dll", "VCOMP140.DLL"] {
            assert_eq!(years(name), Some("2015 and later"), "{name}");
        }
        assert_eq!(years("MSVCR120.dll"), Some("2013"));
        for name in ["msvcp140d.dll", "VCRUNTIME140_1D.dll", "ucrtbased.dll"] {
            assert!(is_debug_runtime(name) && years(name).is_none(), "{name}");
        }
        for name in ["msvcrt.dll", "msvcp140-19e7201c.dll", "msvcp_win.dll"] {
            assert!(!is_debug_runtime(name) && years(name).is_none(), "{name}");
        }
    }
}
