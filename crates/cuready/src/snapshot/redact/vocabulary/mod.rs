//! The words that a redacted snapshot keeps.

use std::collections::HashMap;
use std::sync::LazyLock;

/// What a text holds. Each kind keeps all that those before it do.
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
    listed.chain(STEMS.iter().chain(NUMBERED).map(|word| (*word, Kind::Path))).collect()
});

/// In a path, only these and the stems keep a number, as in `cu128`. Other words with a number,
/// such as `node042` and `user17`, are often the names of hosts and accounts.
#[rustfmt::skip]
const NUMBERED: &[&str] = &[
    "aarch", "abi", "amd", "anaconda", "arch", "arm", "bz", "caffe", "cc", "compute", "cp", "cu",
    "cublaslt", "cxx", "el", "gcc", "lib", "manylinux", "miniconda", "miniforge", "ppc", "py",
    "python", "sha", "sm", "win", "wsl",
];

/// Rules look for these inside longer names, so they are kept even in a word that is not.
#[rustfmt::skip]
const STEMS: &[&str] = &[
    "checkpoint", "cublas", "cuda", "cudadebugger", "cudadevrt", "cudart", "cudnn", "cudss", "cufft",
    "cufile", "cupti", "cupy", "curand", "cusolver", "cusolvermg", "cusparse", "cusparselt",
    "cutensor", "jax", "nccl", "npp", "nvblas", "nvcc", "nvcuvid", "nvfatbin", "nvidia", "nvinfer",
    "nvjitlink", "nvjpeg", "nvoptix", "nvperf", "nvptxcompiler", "nvrtc", "nvshmem", "nvvm",
    "onnxruntime", "paddle", "pcsamplingutil", "pycuda", "stubs", "tensorflow", "torch", "triton",
    "vfio", "xgboost",
];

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
    let is_numbered =
        NUMBERED.contains(&&*lower) || STEMS.contains(&lower.trim_start_matches("lib"));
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
