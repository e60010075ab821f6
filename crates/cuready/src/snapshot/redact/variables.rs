//! What a redacted snapshot keeps of the variables' values.

use cuready_catalogue::stack::settings;
use cuready_model::host::{DEVICE_VARIABLES, JIT_SWITCHES, JOB_SIZE_VARIABLES, NETWORK_VARIABLES};

use super::hardware;
use super::vocabulary::Kind;
use super::words::Words;

/// Variables that hold a number or a keyword.
const SETTINGS: [&str; 15] = [
    "CUDA_AUTO_BOOST",
    "CUDA_CACHE_DISABLE",
    "CUDA_CACHE_MAXSIZE",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_DRIVER_VERSION",
    "CUDA_FORCE_JIT",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MODULE_DATA_LOADING",
    "CUDA_MODULE_LOADING",
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
    "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT",
    "CUDA_VERSION",
    "NVIDIA_DRIVER_CAPABILITIES",
    "NVIDIA_VISIBLE_DEVICES",
];
/// Variables that hold paths, which need not start with a slash.
const PATHS: [&str; 7] = [
    "CUDACXX",
    "CUDAHOSTCXX",
    "CUDA_HOME",
    "CUDA_PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "NVCC_CCBIN",
];
/// nvcc's flags that bear on whether its output runs, and whether a value follows each.
const FLAGS: [(&str, bool); 7] = [
    ("allow-unsupported-compiler", false),
    ("arch", true),
    ("ccbin", true),
    ("code", true),
    ("compiler-bindir", true),
    ("gencode", true),
    ("std", true),
];

/// Whether the variable is known to hold a setting or paths. Any other may hold a secret.
pub fn is_known(name: &str) -> bool {
    [
        &SETTINGS[..],
        &PATHS,
        &DEVICE_VARIABLES,
        &JIT_SWITCHES,
        &NETWORK_VARIABLES,
        &JOB_SIZE_VARIABLES,
    ]
    .concat()
    .contains(&name)
}

fn is_setting(name: &str) -> bool {
    [&SETTINGS[..], &NETWORK_VARIABLES, &JOB_SIZE_VARIABLES].concat().contains(&name)
        || settings::SETTINGS.iter().any(|setting| setting.name == name)
}

pub fn name(words: &mut Words, name: &str) -> String {
    if is_setting(name) { name.to_owned() } else { words.redact(name, Kind::Message) }
}

pub fn value(words: &mut Words, name: &str, value: &str) -> String {
    let is_setting = is_setting(name) || JIT_SWITCHES.contains(&name);
    let is_number = value.len() <= 10 && value.bytes().all(|byte| byte.is_ascii_digit());
    match value {
        "" | "0" | "1" => value.to_owned(),
        _ if is_setting && is_number => value.to_owned(),
        _ if NETWORK_VARIABLES.contains(&name) => hardware::devices(words, value),
        _ if is_setting => words.redact(value, Kind::Message),
        _ if DEVICE_VARIABLES.contains(&name) => devices(words, value),
        _ if name.starts_with("NVCC_") && name.ends_with("_FLAGS") => flags(words, value),
        _ if PATHS.contains(&name) || name.starts_with("CUDA_PATH_V") || value.starts_with('/') => {
            words.redact(value, Kind::Path)
        }
        // Nothing is known of it, so it may be a password that is made of known words.
        _ => words.hide(value),
    }
}

/// The driver reads the digits at the start of an entry, whatever follows them.
fn devices(words: &mut Words, list: &str) -> String {
    let entry = |entry: &str| {
        let digits = entry.bytes().take_while(u8::is_ascii_digit).count();
        let (index, rest) = entry.split_at(if digits <= 2 { digits } else { 0 });
        format!("{index}{}", words.redact(rest, Kind::Message))
    };
    list.split(',').map(entry).collect::<Vec<_>>().join(",")
}

fn flags(words: &mut Words, flags: &str) -> String {
    let mut is_value = false;
    let flag = |word: &str| {
        let name = word.split('=').next().unwrap_or(word).trim_start_matches('-');
        let known = FLAGS.iter().find(|(flag, _)| word.starts_with('-') && *flag == name);
        let is_kept = known.is_some() || (is_value && !word.starts_with('-'));
        is_value = known.is_some_and(|(_, takes_value)| *takes_value && !word.contains('='));
        if is_kept { words.redact(word, Kind::Path) } else { words.hide(word) }
    };
    flags.split_whitespace().map(flag).collect::<Vec<_>>().join(" ")
}
