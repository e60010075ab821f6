//! Turns facts into verdicts and findings. Nothing here does I/O, so every rule can be tested
//! without a GPU, and the same facts give the same answer anywhere.
//!
//! Each question has one entry point:
//!
//! | question | entry point |
//! |---|---|
//! | Does CUDA work on this host, and do these programs run? | [`judge::Judge::answer`] |
//! | So is it ready? | [`conclusion::Conclusion::of`] |
//! | Should this node be taken out of service? | [`fleet::NodeHealth::of`] |
//! | What do these logs mean? | [`explain::findings`] |
//! | Why did this command fail? | [`run::Run::findings`] |
//! | Why could the runtime not start, or not load a module? | [`runtime::Failure::first_error`] |
//! | Which release of this package runs? | [`find::ReleaseSearch::answer`] |
//! | Do these packages run together? | [`find::Goal::judge_set`] |
//! | What in this environment can be mended? | [`fix::mendable`] |
//! | Will this program get its libraries? | [`which::findings`] |
//! | Does this build serve a GPU worse than the last? | [`shipping::Baseline::compare`] |
//! | How do these machines differ? | [`compare::groups`] |

pub mod check;
pub mod chosen_gpu;
pub mod compare;
pub mod conclusion;
mod dump;
pub mod exit_status;
pub mod explain;
mod failing_kernels;
pub mod find;
pub mod fix;
pub mod fleet;
pub mod host;
pub mod judge;
pub mod log;
pub mod program;
pub mod proof;
pub mod repair;
pub mod run;
pub mod runtime;
mod search_path;
pub mod shipping;
mod stack;
pub mod which;

pub use cuready_finding::quoted;

/// The values under each key, with the keys in the order of their first use.
pub fn grouped<K: PartialEq, V>(pairs: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in pairs {
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match (items.pop(), items.is_empty()) {
        (Some(last), false) => format!("{} and {last}", items.join(", ")),
        (last, _) => last.unwrap_or_default(),
    }
}

/// `1 file`, `2 files`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
