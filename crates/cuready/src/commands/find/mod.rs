//! `cuready find`: the newest versions of some packages that run together.

mod one_package;
mod with_conda;

use std::io::Write;
use std::path::Path;

use cuready_diagnose::chosen_gpu::ChosenGpus;
use cuready_diagnose::find::{Goal, nothing_to_judge};
use cuready_finding::{Fix, Setup};
use cuready_index::{Index, Options, Wanted, redacted};
use cuready_manifest::Manifest;
use cuready_model::inventory::Problem;
use cuready_model::target::Target;
use cuready_resolve::{Answer, Request, Resolver, Search, Style, Unjudged};
use indicatif::DecimalBytes;

use crate::args::{FindArgs, Format};
use crate::atomic_file::AtomicFile;
use crate::error::{Error, Result};
use crate::output::{Output, formatted};
use crate::report::{self, Report};
use crate::{Installation, gather, manifests, network, text, workers};

/// What the user asks, read and checked.
struct Question<'a> {
    args: &'a FindArgs,
    installation: &'a Installation,
    /// The packages from PyPI that the command line names.
    named: Vec<Wanted>,
    files: Vec<Manifest>,
    gpus: ChosenGpus,
    options: Options,
}

/// What was found.
struct Found {
    report: Report,
    /// The Python and the system that it is for, in words.
    platform: String,
    /// The text of the file of pins, if there is a set.
    pins: Option<String>,
    problems: Vec<Problem>,
}

pub fn find(args: &FindArgs, format: Format, installation: &Installation) -> Result<Output> {
    let (mut named, mut conda_specs) = (Vec::new(), Vec::new());
    for argument in &args.packages {
        let requirement = match Target::parse(Path::new(argument), false) {
            Target::Conda { spec, .. } => {
                conda_specs.push(spec);
                continue;
            }
            Target::Pypi { requirement, .. } => requirement,
            _ if cuready_manifest::is_manifest(Path::new(argument)) => {
                return Err(Error::FileAsPackage(redacted(argument)));
            }
            _ => argument.clone(),
        };
        let error = |source| Error::Index { package: redacted(argument), source };
        named.push(Wanted::parse(&requirement).map_err(error)?);
    }
    let gpus =
        gather::chosen_gpus(args.fleet.gpus.clone(), args.fleet.driver.clone(), installation)?;
    let mut options = Options {
        budget: Some(args.budget.as_u64()),
        uses_table: true,
        reads_local_wheels: true,
        ..network::options(&args.index, &gpus.gpus)
    };
    let files = manifests::read(&args.files, &mut options)?;
    let pins_file = args.output.as_deref().map(|path| open_output(path, args)).transpose()?;

    let question = Question { args, installation, named, files, gpus, options };
    conda_specs.extend(
        question.files.iter().flat_map(|file| &file.conda).flat_map(|own| own.specs.clone()),
    );
    let mut found = match &question.named[..] {
        _ if !conda_specs.is_empty() => with_conda::find(&question, conda_specs)?,
        [wanted] if question.files.is_empty() && question.gpus.gpus.len() == 1 => {
            one_package::find(&question, wanted)?
        }
        _ => question.find_set()?,
    };
    let skipped = question.files.iter().flat_map(Unjudged::of_file);
    found.report.findings.extend(Unjudged::finding(skipped));
    found.report.findings.sort_by_key(|finding| finding.severity);

    if let (Some((path, file)), Some(pins)) = (args.output.as_deref().zip(pins_file), &found.pins) {
        file.file()
            .write_all(pins.as_bytes())
            .and_then(|()| file.commit())
            .map_err(Error::writing(path))?;
    }
    let report = found.report.with_problems(&found.problems);
    let written = args.output.as_deref().filter(|_| found.pins.is_some());
    let stdout = formatted(&report, format, |report| {
        text::find(report, &found.platform, &question.gpus, written)
    });
    Ok(Output::new(stdout, &report.findings, &found.problems))
}

/// A mistake in the path shows before the search, and an input is never overwritten.
fn open_output(path: &Path, args: &FindArgs) -> Result<AtomicFile> {
    let real = path.canonicalize().ok();
    let mut inputs =
        args.files.iter().filter_map(|file| cuready_manifest::path_of(file).canonicalize().ok());
    if real.as_ref().is_some_and(|real| inputs.any(|input| input == *real)) {
        return Err(Error::OutputIsInput(path.to_owned()));
    }
    if real.is_some_and(|real| !real.is_file()) {
        return Err(Error::OutputNotAFile(path.to_owned()));
    }
    AtomicFile::create(path, 0o666).map_err(Error::writing(path))
}

/// Does the work on all cores, with a bar for the downloads if it takes a while.
pub fn with_progress<T: Send>(index: &Index, work: impl FnOnce() -> T + Send) -> T {
    let budget = index.options().budget.unwrap_or_default();
    let progress = || {
        let done = index.downloaded();
        (done, budget, format!("{} of the {} allowed", DecimalBytes(done), DecimalBytes(budget)))
    };
    workers::run(workers::SCANNERS, "searching", progress, work)
}

impl Question<'_> {
    fn index(&self, options: Options) -> Result<Index> {
        Ok(Index::new(options).map_err(cuready_resolve::Error::Settings)?)
    }

    fn goal(&self, index: &Index) -> Goal<'_> {
        let setup = Setup {
            python_installer: manifests::installer(index, &self.files),
            ..Setup::default()
        };
        Goal::new(&self.gpus, self.args.require.map(Into::into), setup)
    }

    fn request(&self) -> Request {
        let mut request = Request::named(&self.named);
        self.files.iter().for_each(|file| request.add_file(file));
        request
    }

    fn search<'a>(
        &self,
        index: &'a Index,
    ) -> std::result::Result<Search<'a>, cuready_resolve::Error> {
        let resolver = Resolver::new(self.installation.uv()?, index, manifests::active_python())?;
        Ok(Search::new(resolver, self.args.exhaustive))
    }

    /// The first line of a file of pins.
    fn heading(&self, platform: &str) -> String {
        format!("Written by cuready find, for {platform} and {}", self.gpus)
            .replace(char::is_control, " ")
    }

    fn find_set(&self) -> Result<Found> {
        let request = self.request();
        if request.requirements.is_empty() {
            return Err(Error::NothingToFind(self.args.files[0].clone()));
        }
        let index = self.index(self.options.clone())?;
        let (mut search, goal) = (self.search(&index)?, self.goal(&index));
        let answer = with_progress(&index, || search.find(&request, &goal))?;
        Ok(self.found(answer, &search, &index))
    }

    fn found(
        &self,
        Answer { set, mut findings, .. }: Answer,
        search: &Search,
        index: &Index,
    ) -> Found {
        let (goal, platform) = (self.goal(index), index.platform().to_string());
        let Some(set) = set else {
            return Found {
                report: Report::of_findings(findings).without_set(),
                platform,
                pins: None,
                problems: search.problems(),
            };
        };
        let name = |path: &Path| path.to_string_lossy().into_owned();
        let (output, input) =
            (self.args.output.as_deref().map(name), self.args.files.first().map(|path| name(path)));
        let style = match (&output, &input, &self.files[..]) {
            (Some(output), ..) => Style::Pins(output),
            (None, Some(input), [file])
                if file.format == cuready_manifest::Format::Requirements
                    && self.named.is_empty() =>
            {
                Style::Requirements(input)
            }
            _ => Style::Packages,
        };
        let steps = set.install(style, index, goal.setup.python_installer);
        let install = Fix::of_steps("", steps, &goal.setup, None).command;
        if set.judged.members.is_empty() {
            findings.push(nothing_to_judge(self.files.iter().flat_map(|file| &file.extras)));
        }
        let lines = [format!("# {}", self.heading(&platform))]
            .into_iter()
            .chain(cuready_resolve::pins(&set, index));
        Found {
            report: Report::of_findings(findings).with_set(
                report::packages_of(&set, index),
                &set.judged.verdicts,
                install,
            ),
            pins: Some(lines.map(|line| line + "\n").collect()),
            problems: search.problems(),
            platform,
        }
    }
}
