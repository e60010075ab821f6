//! Evaluates environment markers, such as `sys_platform == 'linux' and extra == 'cu128'`.
//!
//! The markers of `pep508_rs` are not used. Its parser recurses without a limit, and builds a
//! decision diagram that can grow exponentially with the extras of a lock file. It takes a
//! comparison that it cannot read for true, and lacks the `'name' in extras` of `pylock.toml`.

use pep508_rs::pep440_rs::{Version, VersionSpecifier};
use pep508_rs::{ExtraName, MarkerEnvironment, MarkerValue};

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

    /// `None` if the comparison makes no sense.
    fn compare(self, left: &str, operator: &str, right: &str) -> Option<bool> {
        let has = |names: &[ExtraName], name| {
            Some(unquoted(name)?.parse().is_ok_and(|name| names.contains(&name)))
        };
        match (left, operator, right) {
            (_, "not in", _) => self.compare(left, "in", right).map(|holds| !holds),
            (_, "in", "extras") => has(self.extras, left),
            (_, "in", "dependency_groups") => has(self.groups, left),
            ("extra", "==" | "!=", name) | (name, "==" | "!=", "extra") => {
                Some(has(self.extras, name)? == (operator == "=="))
            }
            _ => {
                let is_version =
                    |side: &str| matches!(side.parse(), Ok(MarkerValue::MarkerEnvVersion(_)));
                let are_versions = is_version(left) || is_version(right);
                let (left, right) = (self.value(left)?, self.value(right)?);
                Some(match operator {
                    "in" => right.contains(&left),
                    "===" => left == right,
                    _ if are_versions => return compare_versions(&left, operator, &right),
                    "==" => left == right,
                    "!=" => left != right,
                    "<" => left < right,
                    "<=" => left <= right,
                    ">" => left > right,
                    ">=" => left >= right,
                    _ => return None,
                })
            }
        }
    }

    /// The value of a quoted string or of a variable.
    fn value(self, token: &str) -> Option<String> {
        match token.parse() {
            Ok(MarkerValue::MarkerEnvVersion(key)) => {
                Some(self.environment.get_version(&key).to_string())
            }
            Ok(MarkerValue::MarkerEnvString(key)) => {
                Some(self.environment.get_string(&key).to_owned())
            }
            _ => unquoted(token).map(str::to_owned),
        }
    }
}

fn unquoted(token: &str) -> Option<&str> {
    token.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])
}

fn compare_versions(left: &str, operator: &str, right: &str) -> Option<bool> {
    // Older pips took `>= "3.6.*"`, and such files are still about.
    let right = if operator.starts_with(['<', '>']) { right.trim_end_matches(".*") } else { right };
    let specifier: VersionSpecifier = format!("{operator}{right}").parse().ok()?;
    Some(specifier.contains(&left.parse::<Version>().ok()?))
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
        let left = self.token()?;
        let operator = match self.eat("not") {
            true => self.eat("in").then_some("not in")?,
            false => self.token()?,
        };
        self.markers.compare(left, operator, self.token()?)
    }
}
