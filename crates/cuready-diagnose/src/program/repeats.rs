//! Finds the findings that say the same, without comparing each with every other: a large
//! environment can have tens of thousands.

use std::collections::HashSet;

use cuready_finding::Finding;

/// A cause's id, and the text and command of each fix.
pub type Remedy = (&'static str, Vec<(String, Option<String>)>);

/// What findings have in common when the same steps mend them.
pub fn remedy(finding: &Finding) -> Remedy {
    let fixes = finding.fixes.iter().map(|fix| (fix.text.clone(), fix.command.clone()));
    (finding.cause.id(), fixes.collect())
}

/// Each finding once, in order. Two targets repeat those of a dependency that they share.
pub fn distinct(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut seen = HashSet::new();
    let is_new = |finding: &Finding| {
        let wording = (finding.summary.clone(), finding.evidence.clone());
        seen.insert((finding.severity.word(), wording, remedy(finding)))
    };
    findings.into_iter().filter(is_new).collect()
}
