//! Which instructions a target and an ISA lack, by a table. It stands in where there is no assembler.

use std::sync::LazyLock;

use cuready_arch::{Image, PtxVersion, Suffix, Target};
use rustc_hash::FxHashSet;

use crate::text::words;

struct Row {
    pattern: &'static str,
    target: Target,
    isa: PtxVersion,
    sample: &'static str,
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let row = |line: &'static str| {
        let (pattern, rest) = line.split_once(' ')?;
        let (target, rest) = rest.trim_start().split_once(' ')?;
        let (isa, sample) = rest.trim_start().split_once(' ')?;
        let (target, isa) = (Target::parse(target)?, PtxVersion::parse(isa)?);
        Some(Row { pattern, target, isa, sample: sample.trim_start() })
    };
    let lines = include_str!("../data/instructions.txt").lines().filter(|it| !it.starts_with('#'));
    lines.map(|line| row(line).expect("the table is well formed")).collect()
});

/// The opcodes, modifiers and directives that the table has an answer for.
static KNOWN: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
    let samples = ROWS.iter().filter_map(|row| row.sample.split([' ', ';']).next());
    let old = include_str!("../data/old-words.txt").split_whitespace();
    samples.flat_map(|word| word.split('.')).chain(old).collect()
});

/// What the table says of a module.
#[derive(Debug, PartialEq)]
pub enum Reading {
    Fine,
    /// Nothing is known to be lacking, but some words are not in the table.
    Unsure,
    /// The word at this offset needs what is named.
    Lacks(usize, String),
}

impl Row {
    fn matches(&self, word: &str) -> bool {
        let (mut wanted, mut parts) = (self.pattern.split('.'), word.split('.'));
        let (opcode, head) = (wanted.next(), parts.next());
        let has = |modifier| {
            parts.clone().any(|it| it == modifier || it.split("::").next() == Some(modifier))
        };
        let is_instruction = word.starts_with(|c: char| c.is_ascii_lowercase());
        (opcode == head || opcode == Some("*") && is_instruction) && wanted.all(has)
    }

    fn lacking(&self, image: Image) -> Option<String> {
        match self.target.suffix {
            Suffix::None if image.target.capability < self.target.capability => {
                Some(format!("sm_{} or higher", self.target))
            }
            Suffix::Arch if image.target.suffix == Suffix::None => {
                Some(format!("a target with a suffix, such as sm_{}", self.target))
            }
            _ => (image.isa()? < self.isa).then(|| format!("PTX ISA {}", self.isa)),
        }
    }
}

/// Reads a module as if its header were that of `image`.
pub fn read(text: &[u8], image: Image) -> Reading {
    let (mut seen, mut reading) = (FxHashSet::default(), Reading::Fine);
    for (at, word) in words(text) {
        if (word.starts_with("min.") || word.starts_with("max.")) && image.target.capability.0 < 100
        {
            let statement = text[at..].iter().take_while(|byte| **byte != b';');
            if statement.filter(|byte| **byte == b',').count() > 2 {
                return Reading::Lacks(at, "sm_100 or higher".to_owned());
            }
        }
        let is_register = word.starts_with('%');
        let is_plain = match is_register {
            true => word.ends_with(|c: char| c.is_ascii_digit()),
            false => !word.contains('.') || word.starts_with(|c: char| c.is_ascii_digit()),
        };
        if is_plain || !seen.insert(word) {
            continue;
        }
        let rows = ROWS.iter().filter(|row| row.matches(word));
        if let Some(need) = rows.rev().find_map(|row| row.lacking(image)) {
            return Reading::Lacks(at, need);
        }
        let is_known = |part: &str| KNOWN.contains(part) || part.starts_with("debug_");
        if !is_register && !word.split('.').all(is_known) {
            reading = Reading::Unsure;
        }
    }
    reading
}
