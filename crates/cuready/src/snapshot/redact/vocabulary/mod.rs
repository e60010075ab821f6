//! The words that a redacted snapshot keeps.

use std::collections::HashMap;
use std::sync::LazyLock;

use cuready_catalogue::dlls::RUNTIME_STEMS;
use cuready_catalogue::frameworks::FRAMEWORKS;
use cuready_catalogue::libraries::LIBRARIES;
use cuready_catalogue::stack::settings::ALLOCATOR_OPTIONS;

/// What a text holds. Each kind keeps every word that the kinds before it keep.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Kind {
    /// A path or a name.
    Path,
    /// A version, or the name of a GPU or a driver.
    Product,
    /// A PCI address, or a sentence from the kernel, the loader or cuready.
    Message,
}

/// Each word, with the first kind of text that keeps it.
static WORDS: LazyLock<HashMap<&str, Kind>> = LazyLock::new(|| {
    let lists = [
        (include_str!("messages.txt"), Kind::Message),
        (include_str!("products.txt"), Kind::Product),
        (include_str!("paths.txt"), Kind::Path),
    ];
    let listed = lists.into_iter().flat_map(|(list, kind)| {
        let lines = list.lines().filter(|line| !line.starts_with('#'));
        lines.flat_map(str::split_whitespace).map(move |word| (word, kind))
    });
    let of_paths =
        STEMS.iter().map(String::as_str).chain(NUMBERED.iter().copied()).chain(package_words());
    let of_settings = ALLOCATOR_OPTIONS.iter().flat_map(|(option, _)| letters(option));
    let listed = of_settings.map(|word| (word, Kind::Message)).chain(listed);
    listed.chain(of_paths.map(|word| (word, Kind::Path))).collect()
});

/// In a path, only these and the stems keep a number, as in `cu128`. Other words with a number,
/// such as `node042` and `user17`, are often the names of hosts and accounts.
#[rustfmt::skip]
const NUMBERED: &[&str] = &[
    "aarch", "abi", "amd", "anaconda", "arch", "arm", "bz", "caffe", "cc", "compute", "cp", "cu",
    "ctranslate", "cublaslt", "cxx", "el", "gcc", "lib", "manylinux", "miniconda", "miniforge", "ppc", "py",
    "python", "sha", "sm", "win", "wsl",
    // Windows' DLLs, as in `cudnn_ops64_9.dll`.
    "adv", "builtins", "cnn", "compiled", "graph", "heuristic", "infer", "libomp", "ops", "precompiled", "system",
    "train",
];

/// Rules look for these inside longer names, so they are kept even inside an unknown word. Most come
/// from the catalogue, so that a new library or framework keeps its name.
static STEMS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let of_libraries = LIBRARIES.iter().flat_map(|library| library.stems);
    let names = of_libraries.chain(FRAMEWORKS.iter().map(|framework| &framework.module));
    let first_words =
        names.chain(&["nvcc", "stubs", "vfio"]).filter_map(|name| letters(name).next());
    first_words.map(str::to_ascii_lowercase).collect()
});

/// The runs of letters in a name: `nvidia`, `cuda` and `runtime` in `nvidia-cuda-runtime`.
fn letters(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

/// The words in the names of the catalogue's packages and their folders.
fn package_words() -> impl Iterator<Item = &'static str> {
    let of_libraries =
        LIBRARIES.iter().flat_map(|library| [library.pypi, library.folder]).flatten();
    let of_frameworks = FRAMEWORKS.iter().flat_map(|framework| framework.distributions).copied();
    of_libraries.chain(of_frameworks).flat_map(letters)
}

/// Whether this kind of text keeps the word, in any case. `lib` may come before a word of paths.
pub fn has(word: &str, kind: Kind) -> bool {
    let word = word.to_ascii_lowercase();
    let is_listed = |word: &str, kind| WORDS.get(word).is_some_and(|first| *first <= kind);
    is_listed(&word, kind)
        || word.strip_prefix("lib").is_some_and(|rest| is_listed(rest, Kind::Path))
}

/// Whether this kind of text keeps the word when a short number follows it.
pub fn has_with_number(word: &str, kind: Kind) -> bool {
    let lower = word.to_ascii_lowercase();
    let is_numbered = NUMBERED.contains(&&*lower)
        || RUNTIME_STEMS.contains(&&*lower)
        || STEMS.iter().any(|stem| stem == lower.trim_start_matches("lib"));
    is_numbered || (kind > Kind::Path && has(word, kind))
}

/// Cuts a word around its first stem: what is before, the stem with any `lib`, and what is after.
pub fn around_stem(word: &str) -> Option<[&str; 3]> {
    let lower = word.to_ascii_lowercase();
    let is_at_start = |start: usize| matches!(&lower[..start], "" | "lib");
    let found = STEMS.iter().filter_map(|stem| Some((lower.find(stem)?, stem.len())));
    // Three letters turn up by chance in the middle of a random token.
    let found = found.filter(|(start, len)| *len > 3 || is_at_start(*start));
    let (start, len) = found.min_by_key(|(start, len)| (*start, std::cmp::Reverse(*len)))?;
    let (end, start) = (start + len, if is_at_start(start) { 0 } else { start });
    Some([&word[..start], &word[start..end], &word[end..]])
}
