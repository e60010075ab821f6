//! The fix that supplies a missing CUDA library.

use cuready_arch::CudaVersion;
use cuready_catalogue::libraries::{
    Library, Origin, Supply, folder_on_windows, release_of, soname_number,
};
use cuready_finding::{Action, EnvChange, Fix, Install, Installer, Operation, Requirement};
use cuready_log::Log;

use super::Case;
use crate::listed;
use crate::log::facts::release;

/// The major release of CUDA that is assumed where nothing in the log shows it.
const USUAL_CUDA: u32 = 12;

/// Libraries that are missing.
struct Missing<'a> {
    /// The first one's file.
    name: &'a str,
    library: &'static Library,
    /// The major release of CUDA that they are for.
    cuda: u32,
    /// The packages that have them all.
    supplies: Vec<Supply>,
}

pub fn supply(case: &Case) -> Vec<Fix> {
    let Some(missing) = Missing::of(case) else { return Vec::new() };
    let facts = case.facts;
    if let Some(release) = release_before_11(missing.name) {
        return vec![old_toolkit(case, missing.name, release)];
    }
    let is_native = facts.shows("native") && !facts.shows("python");
    // Under CUDA 11, conda has all the toolkit's libraries in one package, and programs of that time expect it.
    let with_package =
        match facts.shows("conda") && !facts.shows("windows") && missing.cuda < USUAL_CUDA {
            _ if is_native => None,
            true => with_conda(case, &missing),
            false => with_pip(case, &missing),
        };
    with_package.into_iter().chain([from_nvidia(case, &missing)]).collect()
}

impl<'a> Missing<'a> {
    fn of(case: &'a Case) -> Option<Self> {
        let facts = case.facts;
        let all = Log::all_values(facts.logs, "library").map(|(name, _)| name);
        let names = case.captured("library").into_iter().chain(all);
        let is_nvidias = |(_, library): &(&str, &Library)| {
            matches!(library.origin, Origin::Toolkit(_) | Origin::Separate(_))
        };
        let found: Vec<_> = names
            .filter_map(|name| Some((name, Library::of_file(name)?)))
            .filter(is_nvidias)
            .collect();
        let &(name, library) = found.first()?;
        let by_name = found.iter().find_map(|(name, _)| release_of(name));
        let candidates = by_name
            .into_iter()
            .chain(facts.torch_cuda())
            .chain(facts.toolkit.iter().map(|(cuda, _)| *cuda));
        let gpus = facts.capabilities();
        let mut majors = candidates.map(|cuda| cuda.major).chain([USUAL_CUDA, 11, 13]);
        let is_packaged = |major: &u32| library.supply(name, *major, &gpus).is_some();
        let cuda = release_of(name)
            .map(|cuda| cuda.major)
            .or(majors.find(is_packaged))
            .unwrap_or(USUAL_CUDA);
        let mut supplies = Vec::new();
        for supply in found.iter().filter_map(|(name, library)| library.supply(name, cuda, &gpus)) {
            if supplies.iter().all(|other: &Supply| other.pypi != supply.pypi) {
                supplies.push(supply);
            }
        }
        Some(Self { name, library, cuda, supplies })
    }

    /// `cuDNN 9`, or `cuBLAS for CUDA 12`.
    fn product(&self) -> String {
        match (&self.library.origin, soname_number(self.name)) {
            (Origin::Separate(_), Some(number)) => format!("{} {number}", self.library.name),
            (_, Some(_)) => format!("{} for CUDA {}", self.library.name, self.cuda),
            (_, None) => self.library.name.to_owned(),
        }
    }
}

fn requirement(name: impl Into<String>, supply: &Supply) -> Requirement {
    match &supply.series {
        Some(series) => Requirement::series(name, series),
        None => Requirement::any(name),
    }
}

fn with_pip(case: &Case, missing: &Missing) -> Option<Fix> {
    let is_windows = case.facts.shows("windows");
    let supplies = || missing.supplies.iter().filter(|supply| supply.pypi.is_some());
    let packages: Vec<_> =
        supplies().filter_map(|supply| Some(requirement(supply.pypi.clone()?, supply))).collect();
    packages.first()?;
    let folders = supplies().filter_map(|supply| supply.folder);
    let mut folders: Vec<_> = folders
        .map(|folder| if is_windows { folder_on_windows(folder) } else { folder.to_owned() })
        .collect();
    folders.dedup();
    let (variable, separator, slash) =
        if is_windows { ("PATH", ";", "\\") } else { ("LD_LIBRARY_PATH", ":", "/") };
    let python = &case.facts.python;
    let show = match python.site.as_ref().filter(|_| python.private_interpreter().is_some()) {
        _ if folders.is_empty() => None,
        Some(site) => {
            let paths: Vec<_> = folders
                .iter()
                .map(|folder| format!("{site}{slash}{}", folder.replace('/', slash)))
                .collect();
            Some(Action::set_env(variable, EnvChange::Prepend(paths.join(separator))))
        }
        None => Some(Operation::ShowLoaderPackageFolders(folders).into()),
    };
    let mut text = format!(
        "Install {}, and put its folder on {variable}, which pip does not do",
        missing.product()
    );
    if matches!(missing.library.origin, Origin::Separate(majors) if majors.len() > 1) {
        text += &format!(". This replaces any other {} in the environment", missing.library.name);
    }
    let install = Action::Install(Install::new(Installer::Pip, packages));
    Some(case.fix(text, [install].into_iter().chain(show).collect()))
}

fn with_conda(case: &Case, missing: &Missing) -> Option<Fix> {
    let mut packages: Vec<_> = missing
        .supplies
        .iter()
        .filter_map(|supply| Some(requirement(supply.conda?, supply)))
        .collect();
    packages.dedup();
    packages.first()?;
    let names = listed(packages.iter().map(|package| &package.name));
    packages.push(Requirement::series("cuda-version", missing.cuda));
    let show = Operation::ShowLoaderCondaLibraries.into();
    let text = format!(
        "Install {names} for CUDA {}, and put the environment's libraries on LD_LIBRARY_PATH",
        missing.cuda
    );
    Some(case.fix(text, vec![Action::Install(Install::new(Installer::Conda, packages)), show]))
}

/// Before CUDA 11, each minor release had its own libraries: `libcufft.so.10.0`, `cudart64_101.dll`.
fn release_before_11(name: &str) -> Option<CudaVersion> {
    let release = match name.strip_suffix(".dll") {
        Some(stem) => stem
            .split('_')
            .nth(1)
            .filter(|digits| digits.starts_with(['8', '9']) || digits.len() == 3)
            .and_then(release),
        None => name
            .split_once(".so.")
            .map(|(_, version)| version)
            .filter(|version| version.matches('.').count() == 1)
            .and_then(release),
    };
    let is_toolkits = matches!(Library::of_file(name)?.origin, Origin::Toolkit(_));
    release.filter(|release| is_toolkits && release.is_known() && release.major < 11)
}

fn old_toolkit(case: &Case, name: &str, release: CudaVersion) -> Fix {
    let text = format!(
        "Install CUDA {release} itself, and put the folder that holds {name} on the library path; or use a build of the program for the CUDA that you have"
    );
    let install = Install::new(Installer::Conda, [Requirement::series("cudatoolkit", release)]);
    case.fix(text, Vec::from_iter(case.facts.shows("conda").then_some(Action::Install(install))))
}

/// NVIDIA's own installers, which serve any program.
fn from_nvidia(case: &Case, missing: &Missing) -> Fix {
    let (facts, name, cuda) = (case.facts, missing.name, missing.cuda);
    let what = match (&missing.library.origin, soname_number(name)) {
        (Origin::Toolkit(_), Some(_)) => format!("the CUDA {cuda} toolkit"),
        (Origin::Toolkit(_), None) => "the CUDA toolkit".to_owned(),
        _ => missing.product(),
    };
    let text = if facts.shows("windows") {
        format!(
            "Install {what} from NVIDIA, and put the folder that holds {name} on PATH; another major version will not do"
        )
    } else if facts.shows("container") {
        format!(
            "Use an image that has {what}, such as nvidia/cuda with a tag for CUDA {cuda} that has cudnn-runtime in it"
        )
    } else {
        format!(
            "Install {what}, and put the folder that holds {name} on LD_LIBRARY_PATH; another major version will not do"
        )
    };
    case.fix(text, Vec::new())
}
