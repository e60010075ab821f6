//! The environment variables that affect CUDA.

use std::collections::BTreeMap;
use std::env;

use cuready_model::host::{JOB_SIZE_VARIABLES, NETWORK_VARIABLES};

/// The variables that are read in addition to those that start with `CUDA_`. Those that start with
/// `NVIDIA_` are listed one by one, because API keys have that prefix too.
const VARIABLES: [&str; 9] = [
    "CUDACXX",
    "CUDAHOSTCXX",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "NVIDIA_DRIVER_CAPABILITIES",
    "NVIDIA_VISIBLE_DEVICES",
];
/// A `CUDA_` variable with one of these words in its name is never read.
const SECRETS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CREDENTIAL"];

pub fn read() -> BTreeMap<String, String> {
    let is_related = |name: &str| {
        [&VARIABLES[..], &NETWORK_VARIABLES, &JOB_SIZE_VARIABLES]
            .iter()
            .any(|list| list.contains(&name))
            || (name.starts_with("CUDA_") && !SECRETS.iter().any(|word| name.contains(word)))
    };
    env::vars_os()
        .filter_map(|(name, value)| {
            // Windows does not tell `cuda_path` from `CUDA_PATH`.
            let name = if cfg!(windows) { name.to_ascii_uppercase() } else { name };
            Some((name.into_string().ok()?, value.to_string_lossy().into_owned()))
        })
        .filter(|(name, _)| is_related(name))
        .collect()
}
