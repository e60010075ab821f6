//! Limits on other packages' versions that a package has but does not declare.

use crate::releases::{Releases, is_among, release_numbers};

/// Releases of a package that break with the later releases of another.
#[derive(Debug)]
pub struct UndeclaredLimit {
    /// The package.
    pub distribution: &'static str,
    /// Its releases that have the limit.
    pub releases: Releases,
    /// The other package.
    pub other: &'static str,
    /// The first release of the other package that breaks it.
    pub breaks_at: &'static str,
    /// The last series of the other package that works.
    pub last_series: &'static str,
    /// What happens, as a sentence.
    pub effect: &'static str,
    /// Whether every program fails.
    pub is_fatal: bool,
}

/// Every limit.
pub const UNDECLARED_LIMITS: &[UndeclaredLimit] = &[
    // `np/arrayobj.py` in its wheels on PyPI. 0.30.4 is the last release that was looked at.
    UndeclaredLimit {
        distribution: "numba-cuda",
        releases: ("0.21", "0.30.4"),
        other: "numpy",
        breaks_at: "2.5",
        last_series: "2.4",
        effect: "its first kernel raises AttributeError, because NumPy no longer has row_stack",
        is_fatal: true,
    },
    // The wheels of these two were compiled against NumPy 1, as NumPy 2 says when they are imported.
    UndeclaredLimit {
        distribution: "torch",
        releases: ("", "2.2"),
        other: "numpy",
        breaks_at: "2",
        last_series: "1",
        effect: "it was compiled for NumPy 1, so tensors cannot be made from arrays or into them",
        is_fatal: false,
    },
    UndeclaredLimit {
        distribution: "onnxruntime-gpu",
        releases: ("", "1.18"),
        other: "numpy",
        breaks_at: "2",
        last_series: "1",
        effect: "it was compiled for NumPy 1, so it cannot be imported",
        is_fatal: true,
    },
];

impl UndeclaredLimit {
    /// The limit that a package has on another, in any of its releases.
    pub fn of(distribution: &str, other: &str) -> Option<&'static Self> {
        let mut limits = UNDECLARED_LIMITS.iter();
        limits.find(|limit| limit.distribution == distribution && limit.other == other)
    }

    /// Whether these versions of the package and of the other one break.
    pub fn is_broken_by(&self, version: &str, other_version: &str) -> bool {
        is_among(self.releases, version) && is_among((self.breaks_at, ""), other_version)
    }
}

/// The series of torchvision, torchaudio or torchcodec that goes with a release of PyTorch, from the tables in
/// their READMEs. An installer cannot always work that out, since torchaudio 2.11 declares nothing.
pub fn companion_series(companion: &str, torch_version: &str) -> Option<String> {
    match (companion, &release_numbers(torch_version)[..]) {
        ("torchvision", [2, minor, ..]) if *minor <= 14 => Some(format!("0.{}", minor + 15)),
        // 2.11.1 declares `torch>=2.11`, but calls `torch_new_stable_ivalue`, which came with 2.13.
        ("torchaudio", [2, 11 | 12, ..]) => Some("2.11.0".to_owned()),
        // torchaudio 2.11 uses PyTorch's stable ABI, and so serves its later releases too.
        ("torchaudio", [2, minor, ..]) => Some(format!("2.{}", minor.min(&11))),
        ("torchcodec", [2, minor @ 5..=11, ..]) => {
            Some(format!("0.{}", [1, 2, 5, 7, 9, 10, 11][*minor as usize - 5]))
        }
        _ => None,
    }
}

/// The newest Python that a release of PyTorch and its companions all have wheels for, as the 12 of
/// 3.12. It is from `generate_binary_build_matrix.py` in pytorch/test-infra.
pub fn newest_python_of_torch(version: &str) -> u32 {
    match release_numbers(version)[..] {
        [2, ..=5, ..] => 12,
        [2, 6..=8, ..] => 13,
        [2, 9..=13, ..] => 14,
        _ => 15,
    }
}

/// How a package with a library for each release of CUDA picks one, given PyTorch's release.
#[derive(Clone, Copy, PartialEq)]
pub enum LibraryChoice {
    /// It takes that release's library, or none.
    Exact,
    /// It takes the nearest of the same major release.
    NearestInMajor,
}

/// How this release picks its library, if that is known. From `cextension.py` in bitsandbytes's wheels.
pub fn library_choice(distribution: &str, version: &str) -> Option<LibraryChoice> {
    (distribution == "bitsandbytes").then(|| match is_among(("0.50", ""), version) {
        true => LibraryChoice::NearestInMajor,
        false => LibraryChoice::Exact,
    })
}
