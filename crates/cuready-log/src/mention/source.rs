//! Source, as tracebacks, compilers, `grep`, `diff` and `cat` show it.

use regex_lite::Match;

use super::line_start::starts_like_source;
use super::syntax::{NEAR, Nesting, calls, is_code};
use super::{contains_any, has_label};
use crate::rules::regex;
use crate::site::{Site, is_word};

pub fn is_source(site: &Site) -> bool {
    is_argument(site) || is_in_expression(site) || is_among_source(site) || starts_like_source(site)
}

/// Whether the phrase is in the arguments of a call or a command that prints, raises or searches.
fn is_argument(site: &Site) -> bool {
    let before = site.before();
    let is_in_call = |call: Match| {
        let nesting = Nesting::after(&before[call.end()..]);
        let is_named = site.is_name() && call.as_str().starts_with(char::is_lowercase);
        !nesting.has_left_call && !nesting.has_message() && (nesting.is_in_string() || is_named)
    };
    let is_in_command = |command: Match| {
        let arguments = &before[command.end()..];
        let nesting = Nesting::after(arguments);
        let is_pattern = command.as_str().contains("grep") && !arguments.contains(':');
        is_pattern || (nesting.is_in_string() && !nesting.has_message())
    };
    let commands =
        || regex!(r"\b(?:echo|printf|[efz]?grep|rg)\s|\b(?:match|help) ?=|(?:cerr|cout|\)) <<");
    let may_have_command = before.contains(['"', '\'']) || before.contains("grep");
    before.contains("$(error ")
        || calls(before).any(is_in_call)
        || (may_have_command && commands().find_iter(before).any(is_in_command))
}

/// Whether an operator or the end of a statement shows the phrase to be a value.
fn is_in_expression(site: &Site) -> bool {
    let rest = site.after().split("//").next().unwrap_or_default().trim_end_matches([' ', '\\']);
    if rest.ends_with(';') || rest.ends_with(") {") {
        let nesting = Nesting::after(&site.before()[site.margin..]);
        let is_value = site.is_name() || (nesting.is_in_string() && rest.contains('"'));
        if is_value && !is_complaint(&nesting) {
            return true;
        }
    }
    // Doxygen links to a name with two colons.
    let lead = site.before().trim_end_matches(|c| is_word(c) || c == '.');
    site.is_name()
        && [" ::", "(::", " == ", " != ", " := "].iter().any(|sign| lead.ends_with(sign))
        && !has_label(lead[site.margin.min(lead.len())..].trim_end_matches(':'))
}

fn is_complaint(nesting: &Nesting) -> bool {
    let text = &nesting.unquoted;
    has_label(text) || text.contains(" failed") || text.contains(" returned")
}

/// Whether it is a name or a string in an expression, with source both before and after it.
fn is_among_source(site: &Site) -> bool {
    const LEAST_ON_EACH_SIDE: usize = 2;
    let is_surrounded = || {
        let before = site.earlier().take(NEAR).filter(|line| is_code(line)).count();
        let after = site.later().take(NEAR).filter(|line| is_code(line)).count();
        before.min(after) >= LEAST_ON_EACH_SIDE
            || (before + after > LEAST_ON_EACH_SIDE && is_item(site))
    };
    let nesting = Nesting::after(&site.before()[site.margin..]);
    let code = site.text[site.margin..].trim_start();
    let has_syntax = is_item(site) || code.starts_with('"') || code.contains(['=', '(', '{']);
    // A structured log has each message in a string, and its neighbours may be a traceback's.
    let is_field = contains_any(site.before(), &["\":", "=\""]);
    (site.is_name() || nesting.is_in_string())
        && has_syntax
        && !is_field
        && is_surrounded()
        && !is_complaint(&nesting)
}

/// Whether the line ends as one in the middle of a list or a call does.
fn is_item(site: &Site) -> bool {
    site.after().trim_end().ends_with(',')
}
