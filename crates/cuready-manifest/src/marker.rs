//! Evaluates environment markers, such as `sys_platform == 'linux' and extra == 'cu128'`.
//!
//! `pep508_rs` is given one comparison at a time. Given a whole marker, it recurses without a limit
//! and builds a decision diagram, which can grow exponentially with the extras of a lock file. It
//! also lacks the `'name' in extras` of `pylock.toml`.

use pep508_rs::{ExtraName, MarkerEnvironment, MarkerTree};

use crate::error::Result;
use crate::file::Position;
use crate::redact::quoted;

const DEEPEST_NESTING: usize = 64;

/// What markers are evaluated against.
#[derive(Clone, Copy)]
pub struct Markers<'a> {
    pub environment: &'a MarkerEnvironment,
    pub extras: &'a [ExtraName],
    /// The chosen dependency groups, whose names are normalised like those of extras.
    pub groups: &'a [ExtraName],
}

impl<'a> Markers<'a> {
    pub fn new(environment: &'a MarkerEnvironment, extras: &'a [ExtraName]) -> Self {
        Self { environment, extras, groups: &[] }
    }

    /// Whether the marker holds. No marker always does.
    pub fn hold(self, marker: Option<&str>, position: Position) -> Result<bool> {
        let Some(marker) = marker else { return Ok(true) };
        let mut parser = Parser { markers: self, rest: marker };
        parser.any(0).filter(|_| parser.rest.trim().is_empty()).ok_or_else(|| {
            let example = "an environment marker, such as `sys_platform == \"linux\"`";
            position.error(format!("{} is not {example}", quoted(marker.trim())))
        })
    }
}

/// Each method returns `None` for a syntax error.
struct Parser<'a> {
    markers: Markers<'a>,
    rest: &'a str,
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.')
}

impl<'a> Parser<'a> {
    /// The next quoted string, word, operator or single other character.
    fn token(&mut self) -> Option<&'a str> {
        let rest = self.rest.trim_start();
        let run_of = |belongs: fn(char) -> bool| rest.find(|c| !belongs(c)).unwrap_or(rest.len());
        let length = match rest.chars().next()? {
            quote @ ('\'' | '"') => rest[1..].find(quote)? + 2,
            '<' | '=' | '>' | '!' | '~' => run_of(|c| "<=>!~".contains(c)),
            first if is_in_word(first) => run_of(is_in_word),
            other => other.len_utf8(),
        };
        self.rest = &rest[length..];
        Some(&rest[..length])
    }

    fn eat(&mut self, expected: &str) -> bool {
        let before = self.rest;
        let is_next = self.token() == Some(expected);
        if !is_next {
            self.rest = before;
        }
        is_next
    }

    fn any(&mut self, depth: usize) -> Option<bool> {
        let mut holds = self.all(depth)?;
        while self.eat("or") {
            holds |= self.all(depth)?;
        }
        Some(holds)
    }

    fn all(&mut self, depth: usize) -> Option<bool> {
        let mut holds = self.term(depth)?;
        while self.eat("and") {
            holds &= self.term(depth)?;
        }
        Some(holds)
    }

    fn term(&mut self, depth: usize) -> Option<bool> {
        if depth < DEEPEST_NESTING && self.eat("(") {
            return self.any(depth + 1).filter(|_| self.eat(")"));
        }
        let Markers { environment, extras, groups } = self.markers;
        let left = self.token()?;
        let not = if self.eat("not") { "not " } else { "" };
        let (operator, right) = (self.token()?, self.token()?);
        match (operator, right) {
            ("in", "extras" | "dependency_groups") => {
                let name = left.trim_matches(['\'', '"']).parse().ok()?;
                let chosen = if right == "extras" { extras } else { groups };
                Some(chosen.contains(&name) == not.is_empty())
            }
            // `pep508_rs` panics at `'linux' ~= sys_platform`.
            ("~=", _) if !right.starts_with(['\'', '"']) => None,
            _ => {
                let tree: MarkerTree = format!("{left} {not}{operator} {right}").parse().ok()?;
                Some(tree.evaluate(environment, extras))
            }
        }
    }
}
