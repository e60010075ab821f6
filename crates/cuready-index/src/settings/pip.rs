//! The settings that `pip install` would use.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use super::ini::normalised;
use super::{
    Connection, IndexList, Source, VersionSettings, check_requirements, expanded, home, ini,
    seconds, switch, system_files, text_of, user_file, variable, variables,
};
use crate::{Result, fail, failure, platform};

/// pip keeps its variables as a section of this name.
const VARIABLES: &str = ":env:";
/// Each outranks those before it, whichever files they are in.
const SECTIONS: [&str; 3] = ["global", "install", VARIABLES];
const INDEX_KEYS: [&str; 2] = ["index-url", "pypi-url"];

struct Setting {
    section: String,
    key: String,
    value: String,
    /// What to call it in a message. Its value may hold a password.
    label: String,
}

/// In the order in which their keys first appeared, which decides between two names of an option.
#[derive(Default)]
struct Config(Vec<Setting>);

/// Each outranks those before it.
fn files(environment: Option<&Path>) -> Vec<PathBuf> {
    let named = std::env::var_os("PIP_CONFIG_FILE").map(PathBuf::from);
    if named.as_deref() == Some(Path::new(cuready_os::file::NULL_DEVICE)) {
        return Vec::new();
    }
    let (name, old_folder) = if cfg!(windows) { ("pip.ini", "pip") } else { ("pip.conf", ".pip") };
    let mut files = system_files(&format!("pip/{name}"));
    files.extend((!cfg!(windows)).then(|| "/etc/pip.conf".into()));
    if !named.as_ref().is_some_and(|path| path.exists()) {
        files.extend(
            home(&format!("{old_folder}/{name}"))
                .into_iter()
                .chain(user_file(&format!("pip/{name}"))),
        );
    }
    // pip reads the one in its Python's prefix. Only Python knows that behind a shim such as
    // pyenv's, and an environment can be on PATH without being activated, as in many images.
    let activated = variable("VIRTUAL_ENV").or_else(|| variable("CONDA_PREFIX"));
    let prefix = activated.or_else(platform::python_prefix).map(PathBuf::from);
    let has_pip = |folder: &PathBuf| folder.join(format!("pip{EXE_SUFFIX}")).is_file();
    let folder = cuready_os::programs::path_folders().into_iter().find(has_pip);
    let prefixes = prefix.into_iter().chain(folder.and_then(|bin| Some(bin.parent()?.to_owned())));
    match environment {
        Some(prefix) => files.push(prefix.join(name)),
        None => files.extend(prefixes.map(|prefix| prefix.join(name))),
    }
    files.extend(named);
    files
}

impl Setting {
    fn words(&self) -> Vec<&str> {
        self.value.split(ini::is_space).filter(|word| !word.is_empty()).collect()
    }

    /// Refuses a line that names an index where `pip install` does not see it. pip would then ask
    /// PyPI, which is not what the line's author meant.
    fn check_for_lost_index(&self) -> Result<()> {
        let Self { section, key, value, label } = self;
        let is_index = |key: &str| INDEX_KEYS.contains(&normalised(key.trim()).as_str());
        if value.lines().skip(1).filter_map(|line| line.split(['=', ':']).next()).any(is_index) {
            return fail!("index-url is indented so that it continues {label}");
        }
        if is_index(key) && !value.is_empty() && !SECTIONS.contains(&section.as_str()) {
            return fail!("{label} is in neither [global] nor [install]");
        }
        Ok(())
    }
}

impl Config {
    fn read(environment: Option<&Path>) -> Result<Self> {
        let mut config = Self::default();
        for path in files(environment) {
            let Some(text) = text_of(&path)? else { continue };
            let sections = ini::parse(&text)
                .map_err(|(line, why)| failure!("{}: line {line} {why}", path.display()))?;
            for section in sections {
                for entry in &section.entries {
                    let label = format!("{} in {}", entry.key, path.display());
                    config.set(&section.name, &entry.key, &entry.value, label);
                }
            }
        }
        for (name, value) in variables() {
            if let Some(key) = name.strip_prefix("PIP_") {
                config.set(VARIABLES, key, &value, name.clone());
            }
        }
        Ok(config)
    }

    fn set(&mut self, section: &str, key: &str, value: &str, label: String) {
        let new =
            Setting { section: section.into(), key: normalised(key), value: value.into(), label };
        match self.0.iter_mut().find(|old| old.section == new.section && old.key == new.key) {
            Some(old) => *old = new,
            None => self.0.push(new),
        }
    }

    /// The setting that counts, of an option with these names. An empty one does not.
    fn get(&self, keys: &[&str]) -> Option<&Setting> {
        SECTIONS.iter().rev().find_map(|section| {
            self.0.iter().rfind(|setting| {
                setting.section == *section
                    && keys.contains(&setting.key.as_str())
                    && !setting.value.is_empty()
            })
        })
    }

    fn indexes(&self) -> Result<IndexList> {
        let [main, extra, no_index] =
            [&INDEX_KEYS[..], &["extra-index-url"], &["no-index"]].map(|keys| self.get(keys));
        let is_from_variable =
            [main, extra].iter().flatten().any(|setting| setting.section == VARIABLES);
        if let Some(setting) = no_index
            && switch(&setting.value, &setting.label)?
        {
            let is_from_variable = is_from_variable || setting.section == VARIABLES;
            let sources = self.find_links()?.into_iter().map(Ok).collect();
            return Ok(IndexList { sources, is_from_variable });
        }
        for setting in [["constraint"], ["requirement"]].iter().filter_map(|key| self.get(key)) {
            setting.words().iter().try_for_each(|file| check_requirements(file, &setting.label))?;
        }
        let main = match main {
            Some(setting) if setting.value.trim().contains('\n') => {
                return fail!("{} goes on into the indented line below it", setting.label);
            }
            Some(setting) => Source::at(setting.value.trim(), &setting.label)?,
            None => self
                .0
                .iter()
                .try_for_each(Setting::check_for_lost_index)
                .map(|()| Source::pypi())?,
        };
        let mut sources = vec![main];
        if let Some(setting) = extra {
            for word in setting.words() {
                sources.push(Source::at(word, &setting.label)?);
            }
        }
        // An index in a bucket, as PyTorch's are, answers 403 for what it does not have.
        if sources.len() > 1 {
            sources.iter_mut().for_each(|source| source.statuses_for_absent.push(403));
        }
        // A space in a password cuts an address in two, so all are read before any is asked.
        let sources = self.find_links()?.into_iter().chain(sources).map(Ok).collect();
        Ok(IndexList { sources, is_from_variable })
    }

    fn find_links(&self) -> Result<Vec<Source>> {
        let Some(setting) = self.get(&["find-links"]) else { return Ok(Vec::new()) };
        let places = setting.words().into_iter();
        places.map(|place| Source::flat(place, Path::new("."), &setting.label)).collect()
    }

    fn versions(&self) -> Result<VersionSettings> {
        let files = self.get(&["constraint"]).map(Setting::words).unwrap_or_default();
        let pre = self.get(&["pre"]).map(|setting| switch(&setting.value, &setting.label));
        Ok(VersionSettings {
            constraint_files: files.into_iter().map(str::to_owned).collect(),
            allows_previews: pre.transpose()?.unwrap_or(false),
        })
    }

    fn connection(&self) -> Connection {
        let value = |keys: &[&str]| self.get(keys).map(|setting| setting.value.trim().to_owned());
        let trusted_hosts = self.get(&["trusted-host"]).map(Setting::words).unwrap_or_default();
        Connection {
            proxy: value(&["proxy"]),
            certificates: value(&["cert"]).map(expanded),
            client_certificate: value(&["client-cert"]).map(expanded),
            trusted_hosts: trusted_hosts.into_iter().map(str::to_owned).collect(),
            timeout: value(&["timeout", "default-timeout"]).and_then(seconds),
            retries: value(&["retries"]).and_then(|count| count.parse().ok()),
            ..Connection::default()
        }
    }
}

/// A file that cannot be read is the outer error, since it may name a proxy too.
pub fn read(
    environment: Option<&Path>,
) -> Result<(Connection, Result<IndexList>, VersionSettings)> {
    let config = Config::read(environment)?;
    Ok((config.connection(), config.indexes(), config.versions()?))
}
