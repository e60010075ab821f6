//! Keeps the known words of a text, and puts stand-ins in place of all others.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use cuready_catalogue::xids::Device;
use cuready_model::snapshot_file::STAND_IN;
use regex_lite::Regex;

use super::own_names::OwnNames;
use super::vocabulary::{self, Kind};

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// A URL, or `user:password@host` without a scheme. A password can be made of known words.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:[\w+]+://|[\w.-]+:[^\s/]*@)\S*"));
/// A whole UUID, or the start of a GPU's.
static UUID: LazyLock<Regex> = LazyLock::new(|| {
    let whole = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    regex(&format!(r"(?i)^(?:(gpu-|mig-)?({whole})|(?-i:(GPU-|MIG-))([0-9a-f][0-9a-f-]*)\b)"))
});
static IP_ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^\d{1,3}(?:(?:\.\d{1,3}){3}|(?:-\d{1,3}){3})\b"));
/// A PCI address, a PCI id or a register's value.
static HARDWARE_CODE: LazyLock<Regex> = LazyLock::new(|| {
    let address = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}";
    regex(&format!(r"(?i)^(?:{address}|10de:[0-9a-f]{{4}}|0x[0-9a-f]{{1,8}})\b"))
});
/// `A100`, `HBM3e`, `80GB`, or a nightly build's `dev20250101`.
static MODEL: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?:[A-Z]{0,3}\d{1,4}[A-Za-z]{0,2}|dev\d{8})$"));

/// Gives each hidden word one stand-in, so that paths which were equal stay equal.
#[derive(Default)]
pub struct Words {
    own: OwnNames,
    /// By the word in lower case.
    stand_ins: HashMap<String, String>,
    other_users: Vec<String>,
    /// In lower case. The position of each is its stand-in.
    uuids: Vec<String>,
    /// Words of files' paths that differ from another only in their numbers, as in `kernels80.so`
    /// and `kernels90.so`. Rules tell alternatives by those numbers, so they are kept.
    variants: BTreeSet<String>,
}

/// All that is not ASCII counts as a letter, so that no such character is kept.
fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || !character.is_ascii()
}

pub fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_in_word(character)).filter(|word| !word.is_empty())
}

/// Cuts `sm90a` into `sm` and `90a`. The number is empty if the word does not end in a short one.
fn split_number(word: &str) -> (&str, &str) {
    let (stem, number) = word.split_at(word.find(char::is_numeric).unwrap_or(word.len()));
    let digits = number.strip_suffix(|last: char| last.is_ascii_alphabetic()).unwrap_or(number);
    if is_short_number(digits) { (stem, number) } else { (word, "") }
}

fn is_short_number(text: &str) -> bool {
    text.len() <= 3 && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_known(word: &str, kind: Kind) -> bool {
    let (stem, number) = split_number(word);
    // One letter with up to two digits is x86 or v2. With more it is often someone's account.
    let is_tiny = stem.len() <= 1 && (stem.is_empty() || number.len() <= 2);
    is_tiny
        || vocabulary::has(word, kind)
        || vocabulary::has_with_number(stem, kind)
        || (kind == Kind::Message && word.parse().is_ok_and(|it| Device::Switch.xid(it).is_some()))
        || (kind > Kind::Path && MODEL.is_match(word))
}

/// Cuts `fast80x` into `fast`, `80` and `x`.
fn runs(word: &str) -> impl Iterator<Item = &str> {
    let runs = word.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.flat_map(str::from_utf8)
}

fn position(list: &mut Vec<String>, item: &str, is_same: impl Fn(&String) -> bool) -> usize {
    list.iter().position(is_same).unwrap_or_else(|| {
        list.push(item.to_owned());
        list.len() - 1
    })
}

impl Words {
    /// `files` are the paths of the files with GPU code.
    pub fn new<'a>(own: OwnNames, files: impl Iterator<Item = &'a str>) -> Self {
        let mut by_letters: BTreeMap<Vec<&str>, BTreeSet<String>> = BTreeMap::new();
        for word in files.flat_map(words_of) {
            // The `a` of `90a` belongs to the number.
            let letters =
                runs(word).filter(|run| !is_short_number(run) && !matches!(*run, "a" | "f"));
            if runs(word).any(is_short_number) {
                by_letters.entry(letters.collect()).or_default().insert(word.to_lowercase());
            }
        }
        let variants = by_letters.into_values().filter(|words| words.len() > 1).flatten().collect();
        Self { own, variants, ..Self::default() }
    }

    /// One stand-in for all of the text: `anon_a`, `anon_b`, and after `anon_z`, `anon_aa`.
    pub fn hide(&mut self, text: &str) -> String {
        let mut number = self.stand_ins.len() + 1;
        let new = || {
            let mut letters = String::new();
            while number > 0 {
                letters.insert(0, char::from(b'a' + ((number - 1) % 26) as u8));
                number = (number - 1) / 26;
            }
            format!("{STAND_IN}{letters}")
        };
        self.stand_ins.entry(text.to_lowercase()).or_insert_with(new).clone()
    }

    pub fn redact(&mut self, text: &str, kind: Kind) -> String {
        if kind != Kind::Message {
            return self.piece(text, kind);
        }
        // A path inside a message is treated as strictly as any other path.
        let kind_of = |piece: &str| if piece.contains(['/', '\\']) { Kind::Path } else { kind };
        text.split_inclusive(' ').map(|piece| self.piece(piece, kind_of(piece))).collect()
    }

    fn piece(&mut self, text: &str, kind: Kind) -> String {
        let (mut out, mut done) = (String::new(), 0);
        while let Some(next) = text[done..].chars().next() {
            let (before, rest) = text.split_at(done);
            let (len, replacement) = match self.phrase(before, rest, kind) {
                Some(phrase) => phrase,
                None if is_in_word(next) => {
                    let word = words_of(rest).next().unwrap_or(rest);
                    (word.len(), self.word(word, kind))
                }
                None => (1, next.to_string()),
            };
            out += &replacement;
            done += len;
        }
        out
    }

    fn word(&mut self, word: &str, kind: Kind) -> String {
        if word.is_empty() || is_known(word, kind) {
            return word.to_owned();
        }
        if self.variants.contains(&word.to_lowercase()) {
            return runs(word).map(|run| self.word(run, kind)).collect();
        }
        let Some([before, stem, after]) = vocabulary::around_stem(word) else {
            return self.hide(word);
        };
        let before = if before.is_empty() { String::new() } else { self.hide(before) + "_" };
        let after = if after.is_empty() { String::new() } else { self.hide(after) };
        format!("{before}{stem}{after}")
    }

    /// What is replaced or kept as a whole at the start of `rest`: its length, and what it becomes.
    fn phrase(&mut self, before: &str, rest: &str, kind: Kind) -> Option<(usize, String)> {
        let starts_with = |name: &str, goes_on: fn(char) -> bool| {
            rest.strip_prefix(name).is_some_and(|after| !after.starts_with(goes_on))
        };
        if !rest.starts_with(is_in_word) {
            let is_in_name = |character| is_in_word(character) || "-_.".contains(character);
            let home = self.own.homes.iter().find(|home| starts_with(home, is_in_name))?;
            return Some((home.len(), "/home/USER".to_owned()));
        }
        if let Some(address) = ADDRESS.find(rest) {
            return Some((address.len(), self.hide(address.as_str())));
        }
        if let Some((name, stand_in)) =
            self.own.names.iter().find(|(name, _)| starts_with(name, is_in_word))
        {
            return Some((name.len(), stand_in.clone()));
        }
        if ["/home/", "/Users/", "\\Users\\"].iter().any(|folder| before.ends_with(folder)) {
            let user = rest.split(['/', '\\', ':', '!', ' ']).next().unwrap_or(rest);
            let number = position(&mut self.other_users, user, |other| other == user) + 2;
            return Some((user.len(), format!("USER{number}")));
        }
        if let Some(found) = UUID.captures(rest) {
            let part = |whole, start| {
                found.get(whole).or(found.get(start)).map_or("", |part| part.as_str())
            };
            let digits = part(2, 4).to_lowercase();
            let number = position(&mut self.uuids, &digits, |known| known.starts_with(&digits)) + 1;
            let tail = if found.get(2).is_some() { "-0000-0000-0000-000000000000" } else { "" };
            return Some((found[0].len(), format!("{}{number:08x}{tail}", part(1, 3))));
        }
        if let Some(code) = (kind == Kind::Message).then(|| HARDWARE_CODE.find(rest)).flatten() {
            return Some((code.len(), code.as_str().to_owned()));
        }
        let may_be_version = kind == Kind::Product || before.ends_with(".so.");
        let address = IP_ADDRESS.find(rest).filter(|_| !may_be_version)?;
        Some((address.len(), self.hide(address.as_str())))
    }
}
