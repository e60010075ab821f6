//! GPUs by the names that people type.

use std::fmt;
use std::str::FromStr;

use crate::{Capability, Target};

/// A GPU to judge against. Displays as `the Tesla T4 (sm_75)`, or `sm_75` if it has no name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// Its product name, where one was given.
    pub name: Option<String>,
    /// Its compute capability.
    pub capability: Capability,
}

/// Why text could not be read as one GPU.
#[derive(Debug, thiserror::Error)]
pub enum GpuError {
    /// Several chips were sold under the name.
    #[error(
        "the name is ambiguous; it could be:{}\ngive the full name, or the compute capability \
         from `nvidia-smi --query-gpu=compute_cap --format=csv`",
        list(.0)
    )]
    Ambiguous(Vec<Gpu>),
    /// No GPU has the name; these are the nearest.
    #[error(
        "unknown GPU; the nearest are:{}\nany GPU can be given by its compute capability, as 8.6 or sm_86",
        list(.0)
    )]
    Unknown(Vec<Gpu>),
}

fn list(gpus: &[Gpu]) -> String {
    let line = |gpu: &Gpu| {
        let name = gpu.name.as_deref().or(gpu.capability.generation()).unwrap_or_default();
        format!("\n  {name} ({})", gpu.capability)
    };
    gpus.iter().map(line).collect()
}

/// Words of a product's name that people leave out.
const OPTIONAL: &[&str] = &[
    "geforce",
    "gt",
    "gts",
    "gtx",
    "rtx",
    "quadro",
    "tesla",
    "grid",
    "jetson",
    "drive",
    "agx",
    "cmp",
    "nvs",
    "pro",
    "ada",
    "blackwell",
    "pascal",
];

/// Words that describe a board or a laptop, and never change the chip.
const NOISE: &[&str] = &[
    "nvidia",
    "gpu",
    "laptop",
    "mobile",
    "notebook",
    "embedded",
    "generation",
    "edition",
    "server",
    "workstation",
    "founders",
    "mac",
    "with",
    "max",
    "q",
    "maxq",
    "design",
    "pcie",
    "fhhl",
    "dgxs",
    "hgx",
    "cnx",
    "sff",
    "oem",
    "lhr",
    "ls",
    "ac",
    "active",
    "lc",
    "dc",
    "gb",
    "developer",
    "kit",
    "devkit",
    "industrial",
    "nvgpu",
    "tegra",
    "superchip",
];

/// What follows a model in a vGPU's or a partition's name: `A10-24Q`, `MIG 1g.5gb`, `80GB`.
fn is_size(word: &str) -> bool {
    let unit = word.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = word.len() - unit.len();
    match unit {
        "gb" | "g" => digits > 0,
        "a" | "b" | "c" | "q" => (1..=2).contains(&digits),
        _ => false,
    }
}

/// A vGPU's name without the profile that ends it: `H100XM` for `H100XM-1-10CME`.
fn without_profile(mut name: &str) -> &str {
    while let Some((model, part)) = name.rsplit_once('-') {
        let series = part.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_series = ["", "a", "b", "b4", "c", "cme", "q"].contains(&&*series.to_lowercase());
        if !is_series || !(1..=3).contains(&(part.len() - series.len())) {
            break;
        }
        name = model;
    }
    name
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// The name without its `NOISE` words and sizes, run together so that spacing does not matter.
fn key(text: &str) -> String {
    let mut words = words(text);
    words.truncate(words.iter().position(|word| word == "mig").unwrap_or(words.len()));
    let is_noise = |(at, word): &(usize, &String)| {
        NOISE.contains(&word.as_str())
            || ["sxm", "hbm", "nvl", "gddr"].iter().any(|prefix| word.starts_with(prefix))
            || is_size(word)
            || (words.get(at + 1).is_some_and(|next| next == "gb") && word.len() <= 2)
    };
    words.iter().enumerate().filter(|word| !is_noise(word)).map(|(_, word)| word.as_str()).collect()
}

/// Whether `key` spells `words`, with any of the optional ones left out.
fn spells(key: &str, words: &[String]) -> bool {
    let Some((word, rest)) = words.split_first() else {
        return key.is_empty();
    };
    key.strip_prefix(word.as_str()).is_some_and(|key| spells(key, rest))
        || (OPTIONAL.contains(&word.as_str()) && spells(key, rest))
}

fn products() -> impl Iterator<Item = (String, Capability)> {
    let rows = include_str!("../data/gpus.txt").lines().filter_map(|line| {
        let (capability, rest) = line.split_once('|')?;
        let (series, models) = rest.split_once('|')?;
        Some((parse_capability(capability.trim())?, series.trim(), models))
    });
    rows.flat_map(|(capability, series, models)| {
        let name = move |model: &str| format!("{series} {}", model.trim()).trim().to_owned();
        models.split(',').map(move |model| (name(model), capability))
    })
}

fn parse_capability(text: &str) -> Option<Capability> {
    let text = text.to_ascii_lowercase();
    let prefixed = ["sm", "compute", "cc"].iter().find_map(|prefix| text.strip_prefix(prefix));
    let number = prefixed.unwrap_or(&text).trim_start_matches(['_', '-', ' ']);
    let capability = match number.split_once('.') {
        Some((major, minor)) if minor.trim_end_matches(['a', 'f']).len() == 1 => {
            Target::parse(&format!("{major}{minor}"))?.capability
        }
        Some(_) => return None,
        None => Target::parse(number)?.capability,
    };
    // A bare 680 is a GeForce, not compute capability 68.0.
    (prefixed.is_some() || number.contains('.') || capability.0 < 300).then_some(capability)
}

fn by_capability(capability: Capability) -> Result<Gpu, GpuError> {
    // New capabilities can only come from 10.0 on; an unknown one below that is a typing mistake.
    if capability.generation().is_some() || capability.major() >= 10 {
        return Ok(capability.into());
    }
    let mut near: Vec<_> = Capability::known().collect();
    near.sort_by_key(|known| known.0.abs_diff(capability.0));
    Err(GpuError::Unknown(near.into_iter().take(3).map(Gpu::from).collect()))
}

fn nearest(key: &str) -> Vec<Gpu> {
    let likeness = |name: &str| {
        let words = words(name);
        (0..words.len())
            .map(|skip| strsim::normalized_damerau_levenshtein(key, &words[skip..].concat()))
            .fold(0.0, f64::max)
    };
    let mut all: Vec<_> = products().map(|product| (likeness(&product.0), product)).collect();
    all.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.1.cmp(&a.1.1)));
    all.into_iter()
        .take(5)
        .map(|(_, (name, capability))| Gpu { name: Some(name), capability })
        .collect()
}

impl Gpu {
    /// The name of every known product.
    pub fn names() -> impl Iterator<Item = String> {
        products().map(|(name, _)| name)
    }

    /// The GPU whose name the text starts with, as in a line of a log.
    pub fn named_at_start(text: &str) -> Option<Self> {
        let words: Vec<_> = text.split_whitespace().collect();
        (1..=words.len()).rev().find_map(|len| Self::by_name(&words[..len].join(" ")))?.ok()
    }

    /// Whether it comes only on one module with an Arm processor, so that programs for x86-64
    /// never run on it. Grace superchips share their capabilities with plug-in GPUs, so only their
    /// names tell.
    pub fn is_arm_only(&self) -> bool {
        const SUPERCHIPS: [&str; 5] = ["gh200", "gh200l", "gb200", "gb300", "vera"];
        const GB10: Capability = Capability(121);
        let name = words(self.name.as_deref().unwrap_or_default());
        self.capability.is_tegra()
            || self.capability == GB10
            || name.iter().any(|word| SUPERCHIPS.contains(&word.as_str()))
    }

    /// Whether its name is that of a data-centre product. A capability alone never tells, since
    /// GeForce cards share most of them.
    pub fn is_data_centre(&self) -> bool {
        const MODELS: [&str; 23] = [
            "t4", "a2", "a10", "a16", "a30", "a40", "a100", "a800", "l2", "l4", "l20", "l40",
            "h20", "h100", "h200", "h800", "gh200", "b100", "b200", "b300", "gb200", "gb300",
            "ax800",
        ];
        let Some(name) = self.name.as_deref() else { return false };
        let Some(Self { name: Some(product), .. }) = Self::named_at_start(name) else {
            return false;
        };
        let first = words(&product).swap_remove(0);
        let model = first.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        // The A800 Active is a workstation's card.
        (first == "tesla" || MODELS.contains(&model))
            && !words(name).iter().any(|word| word == "active")
    }

    fn by_name(name: &str) -> Option<Result<Self, GpuError>> {
        let model = Some(without_profile(name)).filter(|model| *model != name);
        Self::by_key(&key(name)).or_else(|| Self::by_key(&key(model?)))
    }

    fn by_key(key: &str) -> Option<Result<Self, GpuError>> {
        // People put a brand before any model: "Tesla A100", "GeForce TITAN V", "Quadro RTX A4000".
        let unbranded = ["nvidia", "geforce", "tesla", "quadro", "grid"]
            .iter()
            .find_map(|brand| key.strip_prefix(brand));
        for key in [Some(key), unbranded].into_iter().flatten() {
            let mut matches: Vec<_> = products()
                .filter(|(name, _)| !key.is_empty() && spells(key, &words(name)))
                .map(|(name, capability)| Gpu { name: Some(name), capability })
                .collect();
            // "Quadro 4000" is a card of its own, and not short for the Quadro RTX 4000.
            let is_whole =
                |gpu: &Gpu| gpu.name.as_deref().is_some_and(|name| words(name).concat() == key);
            if matches.iter().any(is_whole) {
                matches.retain(is_whole);
            }
            if matches.windows(2).any(|pair| pair[0].capability != pair[1].capability) {
                return Some(Err(GpuError::Ambiguous(matches)));
            }
            if !matches.is_empty() {
                return Some(Ok(matches.swap_remove(0)));
            }
        }
        None
    }
}

impl FromStr for Gpu {
    type Err = GpuError;

    fn from_str(text: &str) -> Result<Self, GpuError> {
        if let Some(capability) = parse_capability(text.trim()) {
            return by_capability(capability);
        }
        let key: String = key(text).chars().take(64).collect();
        Self::by_name(text.trim()).unwrap_or_else(|| Err(GpuError::Unknown(nearest(&key))))
    }
}

impl From<Capability> for Gpu {
    fn from(capability: Capability) -> Self {
        Self { name: None, capability }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "the {name} ({})", self.capability),
            None => write!(f, "{}", self.capability),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_product_is_found_by_its_own_name() {
        let mut count = 0;
        for (name, capability) in products() {
            let found = match name.parse::<Gpu>() {
                Ok(gpu) => vec![gpu],
                Err(GpuError::Ambiguous(gpus)) => gpus,
                Err(error) => panic!("{name}: {error}"),
            };
            assert!(found.iter().any(|gpu| gpu.capability == capability), "{name}");
            assert!(capability.generation().is_some(), "{name}");
            count += 1;
        }
        assert!(count > 450, "only {count} products were read");
    }
}
