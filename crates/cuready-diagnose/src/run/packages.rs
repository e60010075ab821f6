//! Joins a failed Python program's findings with what is wrong with the packages in its traceback.

use cuready_catalogue::frameworks::Framework;
use cuready_finding::{Cause, Confidence, Finding, Severity};
use cuready_log::Log;
use cuready_model::snapshot_file::SnapshotFile;

use super::Run;
use crate::judge::Judge;

/// What a package that cannot be loaded looks like in a log.
const SYMPTOMS: [Cause; 4] =
    [Cause::BuildVersionMismatch, Cause::LibraryConflict, Cause::LibraryMissing, Cause::Unknown];

impl Run<'_> {
    /// The frameworks that a traceback mentions, if it ends in a complaint about the processor. A
    /// program that finds itself on the CPU fails in its own code, and in words of its own.
    pub fn frameworks_named_in(&self, traceback: &str) -> Vec<&'static str> {
        let words = traceback.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let words = words.filter(|_| self.messages.last_lines_name_a_processor());
        words.filter_map(|word| Some(Framework::of_module(word)?.module)).collect()
    }

    /// `machine` has the packages that the program used, and `traceback` is the end of its output.
    /// A finding about those packages replaces a vaguer one from the log.
    pub fn add_package_findings(
        &self,
        machine: &SnapshotFile,
        traceback: &str,
        findings: &mut Vec<Finding>,
    ) {
        let judge = Judge::of_host(machine);
        let Some(context) = judge.stack_context() else { return };
        take_fixes_for_environment(&judge, findings);
        let has_gpu = !context.around.gpus.is_empty();
        let mut known = judge.programs.library_findings(context.around, has_gpu);
        known.retain(|finding| finding.cause == Cause::CpuOnlyBuild);
        context.add_findings(&mut known);
        context.around.offer_compat(&mut known);
        let is_in_traceback = |finding: &Finding| {
            let member =
                finding.subject.package.as_deref().and_then(|name| context.stack.member(name));
            member.is_some_and(|member| {
                let usual = member.package.name.replace('-', "_");
                member
                    .modules
                    .iter()
                    .chain([&usual])
                    .any(|name| traceback.contains(&format!("/{name}/")))
            })
        };
        let first = findings.first().map(|finding| finding.cause);
        let is_error = |finding: &&Finding| finding.severity == Severity::Error;
        let explains_symptom = |finding: &&Finding| {
            is_error(finding)
                && is_in_traceback(finding)
                && first.is_none_or(|cause| SYMPTOMS.contains(&cause))
        };
        let logged: Vec<_> =
            Log::all_values(self.messages.logs(), "library").map(|(name, _)| name).collect();
        let opens_logged_library = |finding: &Finding| {
            let files = context.stack.opened.iter().map(|opened| &opened.file);
            let own = files.filter(|file| Some(&file.path) == finding.subject.file.as_ref());
            own.flat_map(|file| &file.needs).any(|need| logged.contains(&need.lookup.name.as_str()))
        };
        let has_same_cause = |finding: &&Finding| {
            Some(finding.cause) == first
                && finding.severity != Severity::Note
                && (finding.cause != Cause::LibraryMissing || opens_logged_library(finding))
        };
        let named = self.frameworks_named_in(traceback);
        let turns_gpu_off = |finding: &&Finding| {
            let framework = finding.subject.package.as_deref().and_then(Framework::of_distribution);
            first.is_none()
                && framework.is_some_and(|framework| named.contains(&framework.module))
                && (finding.cause == Cause::CpuOnlyBuild
                    || finding.cause == Cause::BadSetting && is_error(finding))
        };
        let find = |test: &dyn Fn(&&Finding) -> bool| known.iter().find(test);
        let (found, at_best) = match find(&explains_symptom).or_else(|| find(&has_same_cause)) {
            Some(found) => (found, Confidence::Likely),
            None => match find(&turns_gpu_off) {
                Some(found) => (found, Confidence::Possible),
                None => return,
            },
        };
        let line = findings.first().and_then(|finding| finding.evidence.first().cloned());
        let found = found.clone().severity(Severity::Error).at_best(at_best).led_by(line);
        findings.retain(|other| other.cause != found.cause && !SYMPTOMS.contains(&other.cause));
        findings.insert(0, found);
    }
}

/// A file that failed was judged by itself. The release to install depends on the packages around it.
fn take_fixes_for_environment(judge: &Judge, findings: &mut [Finding]) {
    let mut known = None;
    for finding in findings.iter_mut().filter(|finding| !finding.subject.gpus.is_empty()) {
        let mut binaries = judge.targets.iter().flat_map(|target| &target.binaries);
        let binary = binaries.find(|binary| Some(&binary.path) == finding.subject.file.as_ref());
        let Some(package) = binary.and_then(|binary| binary.package.as_ref()) else { continue };
        let known = known.get_or_insert_with(|| judge.answer().findings);
        let same = known.iter().find(|other| {
            other.cause == finding.cause && other.subject.package.as_ref() == Some(&package.name)
        });
        if let Some(same) = same {
            finding.fixes.clone_from(&same.fixes);
        }
    }
}
