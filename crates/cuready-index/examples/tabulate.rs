//! Writes the table of releases in `cuready-releases/data` again, from PyPI.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use cuready_index::{Index, Options};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde_json::Value;

const PACKAGES: [&str; 19] = [
    "torch",
    "torchvision",
    "torchaudio",
    "triton",
    "xformers",
    "bitsandbytes",
    "ctranslate2",
    "vllm",
    "xgboost",
    "xgboost-cu12",
    "cupy-cuda11x",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "jax-cuda12-plugin",
    "jax-cuda12-pjrt",
    "jax-cuda13-plugin",
    "jax-cuda13-pjrt",
    "onnxruntime-gpu",
    "tensorflow",
];
const YEARS: i64 = 3;
const MAX_DOWNLOAD: u64 = 40_000_000_000;

/// Drops the fields that have their default value, which are most of the text.
fn drop_defaults(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_defaults),
        Value::Object(fields) => {
            fields.values_mut().for_each(drop_defaults);
            fields.retain(|name, value| match value {
                Value::Null => false,
                Value::Bool(is_set) => *is_set || name == "has_kernels",
                Value::Array(items) => !items.is_empty(),
                _ => true,
            });
        }
        _ => {}
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let rescans = env::args().any(|argument| argument == "--rescan");
    let index = Index::new(Options {
        index_url: Some("https://pypi.org/simple".to_owned()),
        python: Some("3.12".parse()?),
        system: Some("x86_64".parse()?),
        budget: Some(MAX_DOWNLOAD),
        ..Options::default()
    })?;
    let since = Timestamp::now().to_zoned(TimeZone::UTC).date().checked_sub(YEARS.years())?;
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cuready-releases/data");
    for package in PACKAGES {
        let known = if rescans { &[] } else { cuready_releases::of(package) };
        let rows = index.tabulate(package, &since.to_string(), known)?;
        let mut lines = String::new();
        for row in &rows {
            let mut row = serde_json::to_value(row)?;
            drop_defaults(&mut row);
            lines += &format!("{row}\n");
        }
        fs::write(folder.join(format!("{package}.jsonl")), lines)?;
        let gigabytes = index.downloaded() as f64 / 1e9;
        println!("{package}: {} releases; {gigabytes:.1} GB downloaded so far", rows.len());
    }
    Ok(())
}
