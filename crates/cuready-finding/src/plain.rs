//! A finding in words alone, which is what the runtime's errors carry.
//!
//! `cuready-compute` exports these two structs. Programs can build them and take them apart field
//! by field, so a new field would break those programs.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cause, Confidence, Scope, Severity, builder_methods, doubt, escaped};

/// One cause, the evidence for it and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The cause's id.
    pub cause: Cause,
    /// How much it matters.
    pub severity: Severity,
    /// How sure it is.
    pub confidence: Confidence,
    /// Whose problem it is.
    pub scope: Scope,
    /// One line that says what is wrong.
    pub summary: String,
    /// The facts behind it.
    pub evidence: Vec<String>,
    /// What to do, best first.
    pub fixes: Vec<Fix>,
}

/// A remedy. cuready prints fixes and never applies them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fix {
    /// What to do.
    pub text: String,
    /// A shell command that does it. Any text in it from files or the environment is quoted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl Finding {
    /// A proven error in its cause's usual scope.
    pub fn new(cause: Cause, summary: impl Into<String>) -> Self {
        crate::Finding::new(cause, summary).into()
    }

    builder_methods!();
}

impl From<crate::Finding> for Finding {
    fn from(finding: crate::Finding) -> Self {
        let crate::Finding { cause, severity, confidence, scope, summary, evidence, .. } = finding;
        let fixes = finding.fixes.into_iter().map(Fix::from).collect();
        Self { cause, severity, confidence, scope, summary, evidence, fixes }
    }
}

impl From<crate::Fix> for Fix {
    fn from(fix: crate::Fix) -> Self {
        Self { text: fix.text, command: fix.command }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (severity, cause) = (self.severity.word(), self.cause.id());
        write!(f, "{severity}[{cause}]{}: {}", doubt(self.confidence), escaped(&self.summary))?;
        self.evidence.iter().try_for_each(|fact| write!(f, "\n  {}", escaped(fact)))?;
        self.fixes.iter().try_for_each(|fix| {
            write!(f, "\nfix: {}", escaped(&fix.text))?;
            fix.command.iter().try_for_each(|command| write!(f, "\n  {}", escaped(command)))
        })
    }
}
