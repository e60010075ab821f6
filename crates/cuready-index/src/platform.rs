//! Which wheels a system and a Python can install.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use pep508_rs::pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{MarkerEnvironment, MarkerEnvironmentBuilder};

/// Where no patch release is named, the latest is meant.
const LATEST_PATCH: u64 = 99;
const QUESTION: &str = "import sys\nprint('%d.%d.%d' % sys.version_info[:3] + 't' * ('t' in getattr(sys, 'abiflags', '')))\nprint(sys.prefix, flush=True)\nimport posix\nprint(posix.confstr('CS_GNU_LIBC_VERSION'))";

/// The active Python's answer to the [`QUESTION`]: its version, its prefix and its C library.
static ANSWER: LazyLock<String> =
    LazyLock::new(|| cuready_scan::ask_python(QUESTION).unwrap_or_default());

/// The active Python's `sys.prefix`.
pub fn python_prefix() -> Option<String> {
    ANSWER.lines().nth(1).map(str::to_owned)
}

/// A CPython 3, or any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Python {
    /// Whichever a release has a wheel for.
    Any,
    /// Its minor and patch numbers, and whether it is free-threaded.
    Three(u64, u64, bool),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    Glibc,
    Musl,
    Windows,
}

/// A system, as a wheel's platform tag names it.
#[derive(Clone, Debug, PartialEq)]
pub struct System {
    family: Family,
    machine: String,
    /// The C library's version.
    libc: Option<(u64, u64)>,
}

/// What wheels are chosen for.
#[derive(Clone, Debug)]
pub struct Platform {
    python: Python,
    system: System,
}

/// What a wheel's file name says.
pub struct WheelName<'a> {
    pub project: &'a str,
    pub version: Version,
    build: u64,
    pub tags: [&'a str; 3],
}

impl<'a> WheelName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let parts: Vec<_> = name.strip_suffix(".whl")?.split('-').collect();
        let &[project, version, ref build @ .., python, abi, system] = &parts[..] else {
            return None;
        };
        let digits = build.first().and_then(|tag| tag.split(|c: char| !c.is_ascii_digit()).next());
        let (version, build) =
            (version.parse().ok()?, digits.and_then(|digits| digits.parse().ok()).unwrap_or(0));
        Some(Self { project, version, build, tags: [python, abi, system] })
    }
}

impl FromStr for Python {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let rest =
                text.trim_start_matches("cp").trim_start_matches("python").strip_prefix('3')?;
            let (numbers, is_free) =
                rest.strip_suffix('t').map_or((rest, false), |numbers| (numbers, true));
            let numbers = numbers.trim_start_matches('.');
            let (minor, patch) =
                numbers.split_once('.').map_or((numbers, None), |parts| (parts.0, Some(parts.1)));
            Some(Self::Three(
                minor.parse().ok()?,
                patch.map_or(Ok(LATEST_PATCH), str::parse).ok()?,
                is_free,
            ))
        };
        (text == "any")
            .then_some(Self::Any)
            .or_else(parse)
            .ok_or("expected a version such as 3.12 or 3.14t, or any")
    }
}

impl FromStr for System {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (head, rest) = if text.starts_with("x86_64") {
                ("linux", text)
            } else if let Some(rest) = text.strip_prefix("linux/") {
                // Docker's spelling, as in `linux/amd64` and `linux/arm64/v8`.
                ("linux", rest.trim_end_matches("/v8"))
            } else {
                text.split_once('_').unwrap_or(("linux", text))
            };
            let (family, libc, machine) = match head {
                "manylinux" | "musllinux" => {
                    let [major, minor, machine] = rest.splitn(3, '_').collect::<Vec<_>>()[..]
                    else {
                        return None;
                    };
                    let family = if head == "musllinux" { Family::Musl } else { Family::Glibc };
                    (family, Some((major.parse().ok()?, minor.parse().ok()?)), machine)
                }
                "manylinux1" => (Family::Glibc, Some((2, 5)), rest),
                "manylinux2010" => (Family::Glibc, Some((2, 12)), rest),
                "manylinux2014" => (Family::Glibc, Some((2, 17)), rest),
                "linux" => (Family::Glibc, None, rest),
                "win" => (Family::Windows, None, rest),
                _ => return None,
            };
            let is_known = ["x86_64", "aarch64", "ppc64le", "amd64", "arm64"].contains(&machine);
            let machine = match (family, machine) {
                (Family::Windows, _) => machine,
                (_, "amd64") => "x86_64",
                (_, "arm64") => "aarch64",
                _ => machine,
            };
            is_known.then(|| Self { family, machine: machine.into(), libc })
        };
        parse().ok_or("expected a wheel's tag such as manylinux_2_28_x86_64 or win_amd64, or a machine such as aarch64")
    }
}

impl System {
    /// The value of uv's `--python-platform`.
    pub fn name_for_uv(&self) -> String {
        match (self.family, self.machine.as_str()) {
            (Family::Windows, "arm64") => "aarch64-pc-windows-msvc".to_owned(),
            (Family::Windows, _) => "x86_64-pc-windows-msvc".to_owned(),
            (Family::Musl, machine) => format!("{machine}-unknown-linux-musl"),
            (Family::Glibc, machine) => format!("{machine}-manylinux_2_{}", self.glibc_for_uv()),
        }
    }

    /// The newest release of glibc that uv has a name for and that is not newer than this system's.
    fn glibc_for_uv(&self) -> u64 {
        match self.libc.map_or(u64::MAX, |(_, minor)| minor) {
            ..28 => 17,
            28..31 => 28,
            minor => minor.min(40),
        }
    }

    /// Linux on a 64-bit Arm processor, with any glibc.
    pub fn arm() -> Self {
        Self { family: Family::Glibc, machine: "aarch64".to_owned(), libc: None }
    }

    /// Its processor, as a wheel's tag spells it: `x86_64` on Linux is `amd64` on Windows.
    pub fn machine(&self) -> &str {
        &self.machine
    }

    /// Whether it is Windows, and not Linux.
    pub fn is_windows(&self) -> bool {
        self.family == Family::Windows
    }

    /// The version of its glibc, if it has that and the version is known.
    pub fn glibc(&self) -> Option<(u64, u64)> {
        self.libc.filter(|_| self.family == Family::Glibc)
    }
}

impl Platform {
    /// Takes what is not given from the active Python. Without one, a wheel for any Python will do.
    pub fn or_here(python: Option<Python>, system: Option<System>) -> Self {
        let said = if python.is_none() || system.is_none() { ANSWER.as_str() } else { "" };
        let libc = said.rsplit_once("glibc ").and_then(|parts| {
            let mut numbers = parts.1.trim().split('.').map(str::parse);
            Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
        });
        let machine = std::env::consts::ARCH.replace("powerpc64", "ppc64le");
        let (family, machine) = match libc {
            _ if cfg!(windows) => (Family::Windows, machine.replace("x86_64", "amd64")),
            None if cfg!(target_env = "musl") => (Family::Musl, machine),
            _ => (Family::Glibc, machine),
        };
        Self {
            python: python
                .or_else(|| said.lines().find_map(|line| line.parse().ok()))
                .unwrap_or(Python::Any),
            system: system.unwrap_or(System { family, machine, libc }),
        }
    }

    /// Higher is better, as in pip; `None` if the wheel cannot be installed.
    pub(crate) fn rank(&self, wheel: &WheelName) -> Option<impl Ord + use<>> {
        let [pythons, abis, systems] = wheel.tags.map(|tag| tag.split('.'));
        let pairs = pythons.flat_map(|python| abis.clone().map(move |abi| (python, abi)));
        let python = pairs.filter_map(|(python, abi)| self.rank_python(python, abi)).max()?;
        let system = systems.filter_map(|tag| self.rank_system(tag)).max()?;
        Some((system.is_some(), python, system, wheel.build))
    }

    /// The Python.
    pub fn python(&self) -> Python {
        self.python
    }

    /// The system.
    pub fn system(&self) -> &System {
        &self.system
    }

    /// The tags that an installer likes best in a wheel's name, such as `cp312-cp312-linux_x86_64`.
    pub fn best_tags(&self) -> String {
        let python = match self.python {
            Python::Any => "py3-none".to_owned(),
            Python::Three(minor, _, false) => format!("cp3{minor}-cp3{minor}"),
            Python::Three(minor, _, true) => format!("cp3{minor}-cp3{minor}t"),
        };
        let machine = &self.system.machine;
        match self.system.family {
            Family::Windows => format!("{python}-win_{machine}"),
            Family::Musl => format!("{python}-musllinux_1_2_{machine}"),
            Family::Glibc => {
                let minor = self.system.glibc_for_uv();
                format!("{python}-linux_{machine}.manylinux_2_{minor}_{machine}")
            }
        }
    }

    /// Whether the wheel is for this system, whatever its Python.
    pub(crate) fn is_its_system(&self, wheel: &WheelName) -> bool {
        wheel.tags[2].split('.').any(|tag| self.rank_system(tag).is_some())
    }

    fn rank_python(&self, tag: &str, abi: &str) -> Option<(u8, u64)> {
        let (kind, digits) =
            tag.split_at_checked(3).filter(|parts| matches!(parts.0, "cp3" | "py3"))?;
        let built = if digits.is_empty() { 0 } else { digits.parse().ok()? };
        let (minor, is_free) = match self.python {
            Python::Three(minor, _, is_free) => (minor, is_free),
            Python::Any => (built, false),
        };
        let rank = match (kind, abi) {
            ("py3", "none") if built <= minor => 0,
            ("cp3", "none") if built == minor => 1,
            ("cp3", "abi3" | "abi3t") if built <= minor && is_free == abi.ends_with('t') => 2,
            ("cp3", _) if built == minor && abi.strip_prefix(tag)?.contains('t') == is_free => 3,
            _ => return None,
        };
        Some((rank, built))
    }

    /// `Some(None)` for a wheel that runs anywhere.
    fn rank_system(&self, tag: &str) -> Option<Option<(u64, u64)>> {
        if tag == "any" {
            return Some(None);
        }
        let (built, own) = (tag.parse::<System>().ok()?, &self.system);
        let is_old_enough = built.libc.zip(own.libc).is_none_or(|(built, own)| built <= own);
        let suits = (built.family, &built.machine) == (own.family, &own.machine) && is_old_enough;
        suits.then_some(Some(built.libc.unwrap_or_default()))
    }

    /// Whether its Python is among these versions. A range that cannot be read excludes nothing, as for pip.
    pub fn satisfies(&self, requires_python: Option<&str>) -> bool {
        match (
            self.python,
            requires_python.and_then(|range| range.parse::<VersionSpecifiers>().ok()),
        ) {
            (Python::Three(minor, patch, _), Some(allowed)) => {
                allowed.contains(&Version::new([3, minor, patch]))
            }
            _ => true,
        }
    }

    /// What the conditions in requirements are compared with.
    pub fn markers(&self) -> MarkerEnvironment {
        let (minor, patch) = match self.python {
            Python::Three(minor, patch, _) => (minor, patch),
            Python::Any => (12, LATEST_PATCH),
        };
        let (full, machine) = (format!("3.{minor}.{patch}"), &self.system.machine);
        let (os_name, platform_system, sys_platform, machine) = match self.system.family {
            Family::Windows => ("nt", "Windows", "win32", machine.to_uppercase()),
            _ => ("posix", "Linux", "linux", machine.clone()),
        };
        let builder = MarkerEnvironmentBuilder {
            implementation_name: "cpython",
            implementation_version: &full,
            os_name,
            platform_machine: &machine,
            platform_python_implementation: "CPython",
            platform_release: "",
            platform_system,
            platform_version: "",
            python_full_version: &full,
            python_version: &format!("3.{minor}"),
            sys_platform,
        };
        builder.try_into().expect("the versions are numbers")
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.python {
            Python::Any => write!(f, "any Python")?,
            Python::Three(minor, _, is_free) => {
                write!(f, "Python 3.{minor}{}", if is_free { "t" } else { "" })?
            }
        }
        let System { family, machine, libc } = &self.system;
        match (family, libc) {
            (Family::Windows, _) => write!(f, " on win_{machine}"),
            (_, None) => write!(f, " on linux_{machine}"),
            (Family::Musl, Some((major, minor))) => {
                write!(f, " on musllinux_{major}_{minor}_{machine}")
            }
            (Family::Glibc, Some((major, minor))) => {
                write!(f, " on manylinux_{major}_{minor}_{machine}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn installable(python: &str, system: &str, tags: &[&'static str]) -> Vec<&'static str> {
        let platform = Platform::or_here(python.parse().ok(), system.parse().ok());
        let rank =
            |tags: &str| platform.rank(&WheelName::parse(&format!("p-1.0-{tags}.whl")).unwrap());
        let mut tags: Vec<_> = tags.iter().copied().filter(|tag| rank(tag).is_some()).collect();
        tags.sort_by_key(|tag| std::cmp::Reverse(rank(tag)));
        tags
    }

    #[test]
    fn wheels_are_chosen_by_python_machine_and_c_library() {
        let tags = [
            "cp312-cp312-manylinux_2_28_x86_64",
            "cp312-cp312-manylinux_2_17_x86_64.manylinux2014_x86_64",
            "cp39-abi3-manylinux1_x86_64",
            "py2.py3-none-linux_x86_64",
            "py3-none-any",
            "cp312-cp312t-manylinux2014_x86_64",
            "cp313-abi3-manylinux2014_aarch64",
            "cp312-cp312-win_amd64",
            "cp312-cp312-musllinux_1_2_x86_64",
            "cp312-cp312-macosx_11_0_arm64",
            "pp310-pypy310_pp73-manylinux2014_x86_64",
            "py2-none-any",
        ];
        assert_eq!(installable("3.12", "x86_64", &tags), tags[..5]);
        assert_eq!(installable("cp312", "manylinux_2_27_x86_64", &tags), tags[1..5]);
        assert_eq!(installable("3.12t", "linux_x86_64", &tags), [tags[5], tags[3], tags[4]]);
        assert_eq!(installable("3.8.10", "x86_64", &tags), tags[3..5]);
        assert_eq!(installable("any", "arm64", &tags), [tags[6], tags[4]]);
        assert_eq!(installable("3.12", "win_amd64", &tags), [tags[7], tags[4]]);
        assert_eq!(installable("3.12", "musllinux_1_2_x86_64", &tags), [tags[8], tags[4]]);
    }
}
