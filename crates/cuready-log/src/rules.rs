//! The rules in `data/rules/`, whose README gives the format.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use cuready_finding::Cause;
use regex_lite::Regex;

use crate::{Api, Code};

const FILES: [&str; 6] = [
    include_str!("../data/rules/errors.txt"),
    include_str!("../data/rules/driver.txt"),
    include_str!("../data/rules/access.txt"),
    include_str!("../data/rules/code.txt"),
    include_str!("../data/rules/build.txt"),
    include_str!("../data/rules/facts.txt"),
];

/// What a line that a rule holds for has to say of the rule's causes. Failures come first, the
/// surest at the top.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A failure that nothing else gives.
    Proves,
    /// A failure with one usual cause.
    Means,
    /// A failure with several causes, likeliest first.
    Suggests,
    /// A failure that mostly follows another.
    Echoes,
    /// Trouble that a program may survive.
    Warns,
    /// No failure, but it settles one that could have this cause.
    Points,
    /// No failure, but it makes this cause the likeliest of several.
    Hints,
    /// It speaks against these causes.
    Excludes,
    /// The program did without what these causes withhold, so their failures are warnings.
    Softens,
    /// A GPU of AMD's is at work, whose libraries keep many of CUDA's words.
    Disowns,
    /// It gives values.
    Fact,
    /// It gives an error by its number.
    Number,
    /// It is harmless.
    #[default]
    Ignore,
}

const ROLES: [(&str, Role); 13] = [
    ("proves", Role::Proves),
    ("means", Role::Means),
    ("suggests", Role::Suggests),
    ("echoes", Role::Echoes),
    ("warns", Role::Warns),
    ("points", Role::Points),
    ("hints", Role::Hints),
    ("excludes", Role::Excludes),
    ("softens", Role::Softens),
    ("disowns", Role::Disowns),
    ("fact", Role::Fact),
    ("number", Role::Number),
    ("ignore", Role::Ignore),
];

/// A kind of line, and what it means.
#[derive(Debug, Default)]
pub struct Rule {
    /// What it has to say.
    pub role: Role,
    /// Of which causes.
    pub causes: Vec<Cause>,
    /// Rarer causes, which take other evidence to be named.
    pub others: Vec<Cause>,
    /// A summary that says more than the cause's own. `{name}` stands for a group's value.
    pub says: Option<&'static str>,
    /// A fix in place of the cause's own.
    pub fix: Option<&'static str>,
    /// That fix's command.
    pub command: Option<&'static str>,
    pub(crate) phrases: Vec<&'static str>,
    /// The errors that it is for. No API stands for all, and so do no numbers.
    errors: Option<(Option<Api>, Vec<u32>)>,
    pub(crate) condition: Option<Pattern>,
    pub(crate) exception: Option<Pattern>,
    /// One of these must come in the lines before.
    pub(crate) landmarks: Vec<&'static str>,
}

/// A regular expression that is compiled when a log first needs it.
#[derive(Debug)]
pub(crate) struct Pattern {
    source: String,
    compiled: OnceLock<Regex>,
}

impl Pattern {
    pub fn new(source: impl Into<String>) -> Self {
        Self { source: source.into(), compiled: OnceLock::new() }
    }

    pub fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| {
            // Wrapping and padding change the spaces. Numbers let two groups share a name.
            let spaced = self.source.replace(" ?", " ").replace(' ', r"\s*");
            let parts = spaced.split("(?<").enumerate();
            let source = parts.fold("(?i)".to_owned(), |source, (at, part)| match at {
                0 => source + part,
                _ => format!("{source}(?<{}", part.replacen('>', &format!("{at}>"), 1)),
            });
            Regex::new(&source).unwrap_or_else(|error| panic!("{error}: {}", self.source))
        })
    }
}

/// A case-sensitive regular expression, given in parts, that is compiled at its first use.
macro_rules! regex {
    ($($part:expr),+ $(,)?) => {{
        static REGEX: std::sync::LazyLock<regex_lite::Regex> = std::sync::LazyLock::new(|| {
            regex_lite::Regex::new(concat!($($part),+)).expect("the pattern is valid")
        });
        &*REGEX
    }};
}
pub(crate) use regex;

impl Role {
    /// Whether the line reports that something went wrong.
    pub fn is_trouble(self) -> bool {
        self <= Self::Warns
    }

    /// Whether the line reports a failure, and not just a warning.
    pub fn is_failure(self) -> bool {
        self <= Self::Echoes
    }
}

impl Rule {
    pub(crate) fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Rule>> = LazyLock::new(|| {
            let mut parser = Parser::default();
            let blocks = FILES.iter().flat_map(|file| file.split("\n\n"));
            blocks.filter_map(|block| parser.block(block)).collect()
        });
        &ALL
    }

    /// The rules for an error, of which the first that holds is taken.
    pub(crate) fn for_code(code: &Code) -> impl Iterator<Item = &'static Self> {
        Self::all().iter().filter(|rule| {
            rule.errors.as_ref().is_some_and(|(api, numbers)| {
                api.is_none_or(|api| api == code.api)
                    && (numbers.is_empty() || numbers.contains(&code.number))
            })
        })
    }

    /// What an error means with nothing else to go by.
    pub fn usual(code: &Code) -> Option<&'static Self> {
        Self::for_code(code).find(|rule| rule.condition.is_none() && rule.landmarks.is_empty())
    }

    /// Its causes, and then the rarer ones.
    pub fn all_causes(&self) -> impl Iterator<Item = Cause> {
        self.causes.iter().chain(&self.others).copied()
    }
}

/// The data is ours, and a test parses all of it, so a fault in it is a panic.
#[derive(Default)]
struct Parser {
    groups: HashMap<&'static str, Vec<Cause>>,
    patterns: Vec<(String, &'static str)>,
}

impl Parser {
    fn block(&mut self, block: &'static str) -> Option<Rule> {
        let mut rule = Rule::default();
        for line in block.lines().filter(|line| !line.starts_with('#')) {
            let (key, rest) = line.split_once(' ').unwrap_or((line, ""));
            let (name, definition) = rest.split_once(' ').unwrap_or((rest, ""));
            match key {
                "group" => drop(self.groups.insert(name, self.causes(definition))),
                "pattern" => self.patterns.push((format!("@{name}"), definition)),
                "see" => rule.phrases.extend(rest.split(" | ")),
                "after" => rule.landmarks.extend(rest.split(" | ")),
                "error" => {
                    let numbers = definition.split(' ').filter_map(|number| number.parse().ok());
                    rule.errors = Some((Api::parse(name), numbers.collect()));
                }
                "if" => rule.condition = Some(self.pattern(rest)),
                "unless" => rule.exception = Some(self.pattern(rest)),
                "or" => rule.others = self.causes(rest),
                "says" => rule.says = Some(rest),
                "fix" => rule.fix = Some(rest),
                "run" => rule.command = Some(rest),
                _ => {
                    let role = ROLES.iter().find(|(word, _)| *word == key);
                    rule.role = role.unwrap_or_else(|| panic!("bad rule: {line}")).1;
                    rule.causes = self.causes(rest);
                }
            }
        }
        rule.others.retain(|cause| !rule.causes.contains(cause));
        (rule.errors.is_some() || !rule.phrases.is_empty()).then_some(rule)
    }

    fn causes(&self, words: &str) -> Vec<Cause> {
        let causes = words.split_whitespace().flat_map(|word| match word.strip_prefix('@') {
            Some(group) => self.groups[group].clone(),
            None => vec![Cause::from_id(word).unwrap_or_else(|| panic!("no cause is {word}"))],
        });
        causes.collect()
    }

    fn pattern(&self, source: &str) -> Pattern {
        let expand = |source: String, (name, text): &(String, &str)| source.replace(name, text);
        Pattern::new(self.patterns.iter().fold(source.to_owned(), expand))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filter::MIN_LEN;

    #[test]
    fn every_pattern_compiles_and_has_the_groups_that_its_summary_uses() {
        for rule in Rule::all() {
            let patterns = rule.condition.iter().chain(&rule.exception);
            let names: Vec<_> =
                patterns.flat_map(|it| it.regex().capture_names().flatten()).collect();
            for used in rule.says.unwrap_or_default().split('{').skip(1) {
                let used = used.split('}').next().unwrap();
                assert!(names.iter().any(|name| name.starts_with(used)), "{rule:?}");
            }
        }
    }

    #[test]
    fn every_failure_has_causes_and_a_phrase_that_skimming_finds() {
        for rule in Rule::all().iter().filter(|rule| rule.role.is_trouble()) {
            let is_found = rule.phrases.iter().any(|phrase| phrase.len() >= MIN_LEN);
            assert!(!rule.causes.is_empty() && (is_found || rule.errors.is_some()), "{rule:?}");
            assert!(rule.role > Role::Means || rule.causes.len() == 1, "{rule:?}");
        }
    }

    #[test]
    fn every_error_has_a_usual_meaning() {
        for code in Code::all() {
            assert!(Rule::usual(code).is_some(), "{code}");
        }
    }
}
