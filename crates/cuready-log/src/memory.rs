//! Which lines need no close reading, because lines like them have had one.

use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};

use crate::filter::{Filter, Found};

/// Lines that differ only in numbers are read so often, and then counted as the last was.
const READS_OF_A_SHAPE: u32 = 2;
/// The same for lines with the same phrases, which bounds the time when no two are alike.
const READS_OF_A_KIND: u32 = 64;
/// After so many readings in all, only a phrase that is still new earns one.
const READS_IN_ALL: u32 = 1000;
const READS_OF_A_PHRASE: u32 = 4;
const MAX_REMEMBERED: usize = 1 << 14;
/// How far after its phrase an error's number may be.
const NUMBER_REACH: usize = 64;

/// Places in the tally, and how many lines earlier each sighting starts.
pub type Outcome = Vec<(usize, u64)>;

#[derive(Default)]
struct Readings(FxHashMap<u64, (u32, Outcome)>);

#[derive(Default)]
pub struct Memory {
    reads: u32,
    shapes: Readings,
    kinds: Readings,
    phrases: Readings,
}

/// A line, by the hashes that it is remembered under.
pub struct Likeness<'a> {
    shape: u64,
    kind: u64,
    phrases: &'a [u64],
}

impl Readings {
    fn after(&self, key: u64, reads: u32) -> Option<&(u32, Outcome)> {
        self.0.get(&key).filter(|(done, _)| *done >= reads)
    }

    fn note(&mut self, key: u64, outcome: &Outcome) {
        if self.0.len() >= MAX_REMEMBERED {
            self.0.clear();
        }
        let entry = self.0.entry(key).or_default();
        *entry = (entry.0 + 1, outcome.clone());
    }
}

impl Memory {
    /// What reading the line would give, if that is known well enough.
    pub fn recall(&self, line: &Likeness) -> Option<&Outcome> {
        let by_rarest_phrase = || {
            let mut each = line.phrases.iter().map(|it| self.phrases.after(*it, READS_OF_A_PHRASE));
            let first = each.next().filter(|_| self.reads >= READS_IN_ALL)??;
            each.try_fold(first, |rarest, it| Some(std::cmp::min_by_key(rarest, it?, |it| it.0)))
        };
        let known = self.shapes.after(line.shape, READS_OF_A_SHAPE);
        let known = known.or_else(|| self.kinds.after(line.kind, READS_OF_A_KIND));
        known.or_else(by_rarest_phrase).map(|(_, outcome)| outcome)
    }

    pub fn note(&mut self, line: &Likeness, outcome: &Outcome) {
        self.reads = self.reads.saturating_add(1);
        self.shapes.note(line.shape, outcome);
        self.kinds.note(line.kind, outcome);
        line.phrases.iter().for_each(|phrase| self.phrases.note(*phrase, outcome));
    }
}

impl<'a> Likeness<'a> {
    /// Of a line in `bytes` with these anchors. `phrases` is room to work in.
    pub fn of(line: &[u8], anchors: &[Found], bytes: &[u8], phrases: &'a mut Vec<u64>) -> Self {
        let all = &Filter::get().anchors;
        let hash = |&(at, index): &Found| {
            // Many mentions of an error must not stand for its report, and they are led up to differently.
            let lead = match bytes[..at] {
                [.., b':', b' '] => 0,
                [.., b'\n' | b'\r'] => 1,
                [.., b' '] => 2,
                _ => 3,
            };
            let mut hasher = FxHasher::with_seed(4 * index + lead);
            let after = &bytes[at + all[index].bytes.len()..];
            hasher.write(
                all[index].leads_number.then(|| number(after)).flatten().unwrap_or_default(),
            );
            // That hash is linear, so sums of it would collide.
            hasher.finish().wrapping_pow(3)
        };
        phrases.clear();
        phrases.extend(anchors.iter().map(hash));
        // Their order depends on the line's alignment.
        let kind = phrases.iter().copied().fold(0, u64::wrapping_add);
        Self { shape: shape(kind, line), kind, phrases }
    }
}

/// The first number near the start of the line that can be an error's, and is no part of an address.
fn number(bytes: &[u8]) -> Option<&[u8]> {
    let near = &bytes[..bytes.len().min(NUMBER_REACH)];
    let line = &near[..memchr::memchr(b'\n', near).unwrap_or(near.len())];
    let words = line.split(|byte| matches!(byte, b' ' | b'=' | b'(' | b'[' | b'#'));
    words.into_iter().find_map(|word| {
        let (digits, rest) =
            word.split_at(word.iter().take_while(|it| it.is_ascii_digit()).count());
        let goes_on = rest.iter().take(2).any(u8::is_ascii_digit);
        ((1..=3).contains(&digits.len()) && digits != b"0" && !goes_on).then_some(digits)
    })
}

/// A hash of the bytes with every digit taken for any other.
fn shape(kind: u64, bytes: &[u8]) -> u64 {
    let mut hasher = FxHasher::with_seed(kind as usize);
    let mut masked = [0; 128];
    for chunk in bytes.chunks(masked.len()) {
        for (to, from) in masked.iter_mut().zip(chunk) {
            *to = if from.is_ascii_digit() { b'0' } else { *from };
        }
        hasher.write(&masked[..chunk.len()]);
    }
    hasher.finish()
}
