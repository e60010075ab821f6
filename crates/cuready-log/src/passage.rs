//! Reads some lines closely: which rules hold for the phrases in them.

use rustc_hash::FxHashMap;

use crate::filter::MIN_LEN;
use crate::lines::Line;
use crate::mention::{is_mention, is_part_of_another_name};
use crate::phrases::{Hit, Phrases, Use};
use crate::site::Site;
use crate::speaker::{context, is_from_hip, is_raised_by_cuda};
use crate::statement::{MAX_WRAPS, REACH, Statement, Values, quote};
use crate::{Api, Code, Role, Rule, Sighting};

/// How many lines before a phrase a rule's landmark may be.
const LANDMARK_LINES: usize = 24;
/// How often one phrase is tried in one line.
const MAX_TRIES: u32 = 8;

struct Passage<'a> {
    lines: &'a [Line],
    hits: Vec<Hit>,
}

/// The sightings, each with whether it `is_own`, given a line and a byte in it. Of the rest, only
/// those are read that skimming would not come to.
pub fn read(lines: &[Line], is_own: impl Fn(&Line, usize) -> bool) -> Vec<(Sighting, bool)> {
    let passage = Passage { lines, hits: Phrases::get().find(lines) };
    let mut sightings = Vec::new();
    let mut error_end = None;
    let mut tries = FxHashMap::default();
    for (index, hit) in passage.hits.iter().enumerate() {
        if hit.code().is_some() {
            // One error's text can hold another's. Hits that start together come longest first.
            if error_end
                .is_some_and(|(start, end)| hit.end <= end && (hit.start, hit.end) != (start, end))
            {
                continue;
            }
            error_end = Some((hit.start, hit.end));
        }
        let is_own = [hit.start, hit.end].iter().any(|spot| is_own(&lines[spot.line], spot.at));
        let is_near =
            hit.phrase.text.len() < MIN_LEN && lines[hit.start.line].text.len() < 2 * REACH;
        if !(is_own || is_near) || matches!(hit.phrase.usage, Use::Landmark) {
            continue;
        }
        let tries = tries.entry((hit.start.line, std::ptr::from_ref(hit.phrase))).or_insert(0);
        *tries += 1;
        if *tries <= MAX_TRIES {
            sightings.extend(passage.sighting(index).map(|sighting| (sighting, is_own)));
        }
    }
    sightings
}

impl Passage<'_> {
    fn sighting(&self, index: usize) -> Option<Sighting> {
        let hit = &self.hits[index];
        let statement = Statement::around(self.lines, hit);
        let by_code = |code: &'static Code| {
            let mut rules = Rule::for_code(code);
            rules.find_map(|rule| Some((rule, Some(code), self.holds(rule, &statement, index)?)))
        };
        let (rule, code, values) = match hit.phrase.usage {
            Use::Text { code, is_common: true }
                if !statement.has(context(code.api))
                    && !is_raised_by_cuda(self.lines, hit, code) =>
            {
                return None;
            }
            Use::Name(code) | Use::Text { code, .. } => by_code(code)?,
            Use::Rule(rule) if rule.role == Role::Number => {
                let (api, number) = self.holds(rule, &statement, index)?.pop()?;
                let code = Code::numbered(Api::parse(api)?, number.parse().ok()?)?;
                // Numbers have changed between releases, so a name or a text outranks them.
                let is_spelt = |other: &Hit| {
                    other.code().is_some_and(|it| it.api == code.api)
                        && statement.lines.contains(&other.start.line)
                        && (other.start.line != hit.start.line
                            || other.start.at.abs_diff(hit.start.at) < REACH)
                        && !matches!(other.phrase.usage, Use::Text { is_common: true, code: it } if it != code)
                };
                by_code(code).filter(|_| !self.near(index).any(is_spelt))?
            }
            Use::Rule(rule) => (rule, None, self.holds(rule, &statement, index)?),
            Use::Landmark => return None,
        };
        if rule.role == Role::Ignore || !self.is_reported(hit, rule) {
            return None;
        }
        let line = &self.lines[hit.start.line];
        Some(Sighting {
            rule,
            code,
            values,
            line: line.number,
            text: quote(self.lines, hit),
            count: 1,
            last_line: line.number,
            offset: (line.start + hit.start.at) as u64,
        })
    }

    /// Whether the line says that this happened. A clue or a fact counts wherever it stands, since
    /// a script or a sentence can give one.
    fn is_reported(&self, hit: &Hit, rule: &Rule) -> bool {
        let site = Site::of(self.lines, hit);
        // `cuda_error=700` is as good as `CUDA error 700`.
        let is_number = matches!(hit.phrase.usage, Use::Rule(rule) if rule.role == Role::Number);
        match rule.role {
            Role::Disowns => !is_mention(&site),
            role if role.is_trouble() => {
                (is_number || !is_part_of_another_name(&site, hit.phrase.text))
                    && !is_from_hip(&site)
                    && !is_mention(&site)
            }
            _ => true,
        }
    }

    /// The hits around one. In a very long line they are not all near.
    fn near(&self, index: usize) -> impl Iterator<Item = &Hit> {
        const MAX_HITS: usize = 256;
        let (line, (before, after)) = (self.hits[index].start.line, self.hits.split_at(index));
        let before =
            before.iter().rev().take_while(move |it| it.start.line + LANDMARK_LINES >= line);
        let after = after.iter().take_while(move |it| it.start.line <= line + MAX_WRAPS);
        before.take(MAX_HITS).chain(after.take(MAX_HITS))
    }

    /// The values of the rule's groups, if it holds.
    fn holds(&self, rule: &'static Rule, statement: &Statement, index: usize) -> Option<Values> {
        let is_landmark = |it: &Hit| {
            it.start <= self.hits[index].start && rule.landmarks.contains(&it.phrase.text)
        };
        if !rule.landmarks.is_empty() && !self.near(index).any(is_landmark) {
            return None;
        }
        let values = match &rule.condition {
            Some(condition) => statement.values(condition.regex(), rule.role == Role::Fact)?,
            None => Vec::new(),
        };
        rule.exception.as_ref().is_none_or(|it| !statement.has(it.regex())).then_some(values)
    }
}
