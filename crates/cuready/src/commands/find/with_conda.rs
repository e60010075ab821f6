//! conda's packages, and after them those that pip installs beside them.

use cuready_diagnose::find::nothing_to_judge;
use cuready_finding::{Action, Fix, Installer};
use cuready_index::{Options, Platform};
use cuready_resolve::{Style, conda};

use super::{Found, Question, with_progress};
use crate::error::Result;
use crate::report::{self, Report};

pub fn find(question: &Question, specs: Vec<String>) -> Result<Found> {
    // A file's own `python=` is among its specs, and without one the solver chooses.
    let mut options = Options { python: question.args.index.python, ..question.options.clone() };
    // Packages that are named go into the active environment, whose Python is to stay.
    if question.files.is_empty() && std::env::var_os("CONDA_PREFIX").is_some() {
        options.python = Some(Platform::or_here(options.python, None).python());
    }
    let mut request = cuready_conda::Request::new(specs, &options, None);
    request.channels.extend(
        question.files.iter().flat_map(|file| &file.conda).flat_map(|own| own.channels.clone()),
    );
    let index = question.index(options)?;
    let goal = question.goal(&index);
    let no_set = |findings| {
        let report = Report::of_findings(findings).without_set();
        Ok(Found { report, platform: String::new(), pins: None, problems: Vec::new() })
    };
    if !goal.wrong_driver().is_empty() {
        return no_set(goal.wrong_driver());
    }
    let (set, mut findings) = with_progress(&index, || conda::find(request, &goal, &index))?;
    let Some(set) = set else { return no_set(findings) };

    let python = conda::python_of(&set.packages).or(question.options.python);
    let index = question.index(Options { python, ..question.options.clone() })?;
    let (mut packages, mut steps) =
        (report::conda_packages_of(&set), vec![Action::Install(set.install())]);
    let (mut verdicts, mut pip_lines, mut problems) =
        (set.judged.verdicts.clone(), Vec::new(), Vec::new());
    let mut request = question.request();
    if !request.requirements.is_empty() {
        let mut search = question.search(&index)?;
        search.beside_conda(&set, &mut request)?;
        let answer = with_progress(&index, || search.find(&request, &goal))?;
        let Some(of_pip) = answer.set else { return no_set(answer.findings) };
        findings.extend(answer.findings);
        packages.extend(report::packages_of(&of_pip, &index));
        steps.extend(of_pip.install(Style::Packages, &index, Installer::Pip));
        for (gpu, verdict) in &of_pip.judged.verdicts {
            let worst = verdicts.entry(*gpu).or_insert(*verdict);
            *worst = (*worst).max(*verdict);
        }
        (pip_lines, problems) = (cuready_resolve::pins(&of_pip, &index), search.problems());
    }
    if verdicts.is_empty() {
        findings.push(nothing_to_judge(std::iter::empty::<&str>()));
    }
    let platform = index.platform().to_string();
    let install = Fix::of_steps("", steps, &goal.setup, None).command;
    Ok(Found {
        report: Report::of_findings(findings).with_set(packages, &verdicts, install),
        pins: Some(set.pins(&question.heading(&platform), &pip_lines)),
        platform,
        problems,
    })
}
