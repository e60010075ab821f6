//! The commands of each package manager.

use cuready_model::path::folder_of;

use crate::{Install, Installer, Requirement, Shell, Version};

/// A requirement as the installer writes it.
pub fn spelled(Requirement { name, version }: &Requirement, installer: Installer) -> String {
    use Installer::{Apt, Conda, Dnf, Pacman, Pip, Uv};
    let Some(version) = version else { return name.clone() };
    match (installer, version) {
        (Pip | Uv, Version::Exactly(version)) => format!("{name}=={version}"),
        (Pip | Uv, Version::Series(start)) => format!("{name}=={start}.*"),
        (Pip | Uv | Conda | Pacman, Version::AtLeast(version)) => format!("{name}>={version}"),
        (Conda | Pacman, Version::Exactly(version)) => format!("{name}={version}"),
        (Conda | Apt, Version::Series(start)) => format!("{name}={start}.*"),
        // What follows the hyphen is the packager's revision.
        (Apt, Version::Exactly(version)) => format!("{name}={version}-*"),
        (Dnf, Version::Exactly(version)) => format!("{name}-{version}"),
        (Dnf, Version::Series(start)) => format!("{name}-{start}.*"),
        (Dnf, Version::AtLeast(version)) => format!("{name} >= {version}"),
        // These cannot say so, and install the newest version.
        (Apt, Version::AtLeast(_)) | (Pacman, Version::Series(_)) => name.clone(),
    }
}

/// The start of the command that installs.
pub(super) fn install_command(installer: Installer) -> &'static str {
    match installer {
        Installer::Pip => "pip install",
        Installer::Uv => "uv pip install",
        Installer::Conda => "conda install -c conda-forge",
        Installer::Apt => "sudo apt install",
        Installer::Dnf => "sudo dnf install",
        Installer::Pacman => "sudo pacman -S",
    }
}

/// Makes the start of a command act on the environment of `python`, and not on the shell's.
fn aimed(command: &str, installer: Installer, shell: Shell, python: Option<&str>) -> String {
    let Some(python) = python else { return command.to_owned() };
    match installer {
        Installer::Pip => format!("{} -m {command}", shell.program(python)),
        Installer::Uv => format!("{command} {}", shell.words(["--python", python])),
        Installer::Conda => {
            // On Windows the interpreter is in the environment's own folder.
            let folder = folder_of(python);
            let prefix = if python.ends_with(".exe") { folder } else { folder_of(folder) };
            format!("{command} {}", shell.words(["--prefix", prefix]))
        }
        Installer::Apt | Installer::Dnf | Installer::Pacman => command.to_owned(),
    }
}

pub(super) fn install(install: &Install, shell: Shell, python: Option<&str>) -> Option<String> {
    let installer = install.installer?;
    let options: &[_] = match installer {
        _ if !install.reinstall && !install.from_source => &[],
        Installer::Pip | Installer::Conda => &["--force-reinstall"],
        Installer::Uv | Installer::Apt => &["--reinstall"],
        Installer::Dnf | Installer::Pacman => &[],
    };
    // A wheel that the installer built earlier, without the variables, must not be used again.
    let no_cache =
        (!install.build_variables.is_empty() || install.from_source).then_some("--no-cache-dir");
    let mut words: Vec<_> = options.iter().copied().chain(no_cache).map(str::to_owned).collect();
    if install.no_deps || install.from_source {
        words.push("--no-deps".to_owned());
    }
    if install.from_source {
        words.extend(["--no-build-isolation", "--no-binary", ":all:"].map(str::to_owned));
    }
    words.extend(install.file.iter().flat_map(|file| ["-r".to_owned(), file.clone()]));
    words.extend(install.packages.iter().map(|package| spelled(package, installer)));
    for (option, url) in [("--index-url", &install.index), ("--find-links", &install.links)] {
        words.extend(url.iter().flat_map(|url| [option.to_owned(), url.clone()]));
    }
    words.extend(install.source_options.iter().cloned());

    let start = aimed(install_command(installer), installer, shell, python);
    let mut command = format!("{start} {}", shell.words(words));
    for (name, value) in &install.build_variables {
        command = shell.with_variable(name, value, &command);
    }
    Some(match install.replaces.is_empty() {
        true => command,
        false => shell.and_then(&uninstall(installer, &install.replaces, shell, python), &command),
    })
}

pub(super) fn uninstall(
    installer: Installer,
    packages: &[String],
    shell: Shell,
    python: Option<&str>,
) -> String {
    let command = match installer {
        Installer::Pip => "pip uninstall",
        Installer::Uv => "uv pip uninstall",
        Installer::Conda => "conda remove",
        Installer::Apt => "sudo apt remove",
        Installer::Dnf => "sudo dnf remove",
        Installer::Pacman => "sudo pacman -R",
    };
    format!("{} {}", aimed(command, installer, shell, python), shell.words(packages))
}
