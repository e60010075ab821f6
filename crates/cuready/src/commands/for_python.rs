//! The hidden commands that the Python package calls, so that it need not hold the rules itself.

use std::collections::BTreeMap;
use std::io;

use cuready_catalogue::frameworks::{FRAMEWORKS, Framework};
use cuready_diagnose::runtime::Failure;

use crate::error::{Error, Result};
use crate::output::Output;
use crate::report::to_json;

/// Reads a failure of the runtime, and prints its cause. Each is one line of JSON.
pub fn judge_failure() -> Result<Output> {
    let line = io::stdin().lines().next().and_then(io::Result::ok).unwrap_or_default();
    let failure: Failure = serde_json::from_str(&line).map_err(|_| Error::InternalCommand)?;
    Ok(Output::success(format!("{}\n", serde_json::json!(failure.first_error()))))
}

/// The module of the GPU framework that each distribution belongs to, if any: `cupy` for
/// `cupy-cuda12x`, and `torch` for `torchvision`. The names must be normalised.
pub fn framework_modules(distributions: &[String]) -> Output {
    let module = |name: &str| {
        let with_companion = || FRAMEWORKS.iter().find(|known| known.companions.contains(&name));
        Some(Framework::of_distribution(name).or_else(with_companion)?.module)
    };
    let modules = distributions.iter().filter_map(|name| Some((name, module(name)?)));
    Output::success(to_json(&modules.collect::<BTreeMap<_, _>>()))
}
