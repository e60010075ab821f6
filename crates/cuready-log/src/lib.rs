//! Finds the lines of a log that the rules in `data/` describe. This crate only records what it
//! sees and where; `cuready-diagnose` decides what that means. It opens no file and links no C.
//!
//! The start of a log is read line by line. The rest is *skimmed*: it is searched for the rules'
//! phrases, and only the lines around those are read. So time and memory stay small for a log of
//! any size.

mod alike;
mod blocks;
mod boots;
mod codes;
mod context;
mod counter;
mod decode;
mod dump;
mod excerpts;
mod frames;
mod journal;
mod kernel;
mod line_cache;
mod lines;
mod markup;
mod matcher;
mod mention;
mod message;
mod notebook;
mod pattern;
mod phrases;
mod prefilter;
mod rules;
mod skim;
mod unreadable;
mod vendor;

use std::io::Read;

pub use alike::join_alike;
pub use boots::EarlierBoot;
pub use codes::{Api, Code};
pub use decode::{peek, starts_like_text, text as decoded};
pub use dump::{
    DcgmTest, Dump, DumpedGpu, ListedPackage, Port, PortState, PythonReport, Statement, System,
    TestOutcome, Tool, Topic,
};
pub use frames::Frame;
pub use kernel::{KernelEvent, KernelMessage, KernelRules, pci_address};
pub use rules::{Derivation, Remedy, RemedyKind, Role, Rule};
pub use skim::Depth;

/// What the rules found in one log.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// The log's name in reports.
    pub name: String,
    /// How many lines were read.
    pub lines: u64,
    /// The lines that rules matched, in the log's order, but for those of earlier boots.
    pub sightings: Vec<Sighting>,
    /// The boots before its last, newest first, if it is a system's log.
    pub earlier_boots: Vec<EarlierBoot>,
    /// The output of tools that show a machine's state, in the log's order.
    pub dumps: Vec<Dump>,
    /// The packages that it lists as installed, in the log's order.
    pub packages: Vec<ListedPackage>,
    /// The names of later logs that match the same rules with the same values. See [`join_alike`].
    pub alike: Vec<String>,
    /// Why the log could not be read, or not all of it.
    pub damage: Option<String>,
}

/// A line that a rule matched. Later lines that match the rule with the same values are counted
/// with it.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// The rule.
    pub rule: &'static Rule,
    /// The numbered error that the line gives, if any.
    pub code: Option<&'static Code>,
    /// What the rule's named groups captured. A fault of a GPU has its PCI address as `pci`.
    pub values: Vec<(&'static str, String)>,
    /// For a failure or a warning, the Python packages in the traceback around it, nearest first.
    pub frames: Vec<Frame>,
    /// The line's number, from 1.
    pub line: u64,
    /// The line without colours or escapes, cut short if it is long.
    pub text: String,
    /// How many lines matched in the same way, this one included.
    pub count: u64,
    /// The number of the last of those lines.
    pub last_line: u64,
    /// Roughly at which byte of the log the match is. This orders the sightings within one line.
    offset: u64,
}

impl Log {
    /// Reads text, which may be UTF-16, JSON lines or a notebook. Compressed files and archives are
    /// for `cuready-logfile`.
    pub fn read(name: &str, input: impl Read) -> Self {
        Self::read_at(Depth::Close, name, input)
    }

    /// As [`Self::read`], with a choice of how closely the log's start is read.
    pub fn read_at(depth: Depth, name: &str, input: impl Read) -> Self {
        let text = match decode::text(Box::new(input)) {
            Ok(text) => text,
            Err(error) => return Self::unread(name, error),
        };
        let (mut log, binary_line) = skim::read(name, text, depth, skim::threads);
        mention::ignore_source_file(&mut log);
        // If the text shows a failure, that is worth reporting whatever the binary part holds.
        let has_failure = log.sightings.iter().any(|sighting| sighting.rule.role.is_failure());
        if let Some(line) = binary_line.filter(|_| !has_failure) {
            log.damage.get_or_insert(format!(
                "line {line} holds binary data, which cannot be read; unpack it, or convert it to UTF-8"
            ));
        }
        log
    }

    /// A log of which nothing could be read.
    pub fn unread(name: &str, why: impl ToString) -> Self {
        Self { name: name.to_owned(), damage: Some(why.to_string()), ..Self::default() }
    }

    /// Reads the input to its end as it is, without looking for a format or an encoding.
    pub fn read_plain(name: &str, input: impl Read) -> Self {
        skim::read(name, input, Depth::Close, skim::threads).0
    }

    /// Every value that a group of this name captured in the logs, with its sighting and its log.
    pub fn all_values<'a>(
        logs: &'a [Self],
        name: &'a str,
    ) -> impl Iterator<Item = (&'a str, (&'a Sighting, &'a Self))> {
        let sightings =
            logs.iter().flat_map(|log| log.sightings.iter().map(move |seen| (seen, log)));
        sightings.flat_map(move |place| {
            let named = place.0.values.iter().filter(move |(other, _)| *other == name);
            named.map(move |(_, value)| (value.as_str(), place))
        })
    }
}

impl Sighting {
    /// What the group of this name captured.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.values.iter().find(|(other, _)| *other == name).map(|(_, value)| value.as_str())
    }
}
