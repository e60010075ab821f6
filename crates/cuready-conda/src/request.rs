//! What a solver is asked.

use cuready_arch::CudaVersion;
use cuready_index::{Options, Python, System};
use cuready_model::target::conda_name;

use crate::{Error, Result};

/// The packages that are wanted, and the machine that they are for.
///
/// It has no `Debug`, because a channel's address can hold a password.
#[derive(Clone, Default)]
pub struct Request {
    /// Match specs, such as `cupy=13.*` or `conda-forge::pytorch=*=cuda*`.
    pub specs: Vec<String>,
    /// The channels to ask before those that the solver is set up with. As in `environment.yml`,
    /// `nodefaults` among them means that no others are asked.
    pub channels: Vec<String>,
    /// The newest CUDA release that the driver supports. Without one, the user's own
    /// `CONDA_OVERRIDE_CUDA` holds, or else the newest release that cuready knows.
    pub cuda: Option<CudaVersion>,
    /// conda's name for the system, such as `linux-aarch64`, if it is not this one.
    pub subdir: Option<String>,
    /// The version of the system's glibc, if it is not this one's.
    pub glibc: Option<(u64, u64)>,
}

impl Request {
    /// Asks for these specs on the system that the options name. A Python that they name is added
    /// to the specs; otherwise the solver chooses one, as it would for a new environment.
    pub fn new(mut specs: Vec<String>, options: &Options, cuda: Option<CudaVersion>) -> Self {
        if let Some(Python::Three(minor, _, is_free_threaded)) = options.python {
            specs.push(format!("python=3.{minor}"));
            specs.extend(is_free_threaded.then(|| "python-freethreading".to_owned()));
        }
        let system = options.system.as_ref();
        let (subdir, glibc) = (system.map(subdir), system.and_then(System::glibc));
        Self { specs, channels: Vec::new(), cuda, subdir, glibc }
    }

    /// Refuses the specs that a solver would take for an option, or for a file to download.
    pub(crate) fn check(&self) -> Result<()> {
        for spec in &self.specs {
            let path = spec.split('#').next().unwrap_or_default().trim_end();
            if path.ends_with(".conda") || path.ends_with(".tar.bz2") {
                return Err(Error::FileAsSpec);
            }
            let is_address = spec.contains("://") && !spec.contains("::") && !spec.contains('[');
            if spec.starts_with('-') || is_address || conda_name(spec).is_empty() {
                return Err(Error::BadSpec);
            }
        }
        Ok(())
    }
}

fn subdir(system: &System) -> String {
    let machine = match system.machine() {
        "x86_64" | "amd64" => "64",
        other => other,
    };
    format!("{}-{machine}", if system.is_windows() { "win" } else { "linux" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wheels_platform_and_python_get_condas_names() {
        let request = |python: &str, system: &str| {
            let (python, system) = (python.parse().ok(), system.parse().ok());
            let options = Options { python, system, ..Options::default() };
            let request = Request::new(vec!["cupy".into()], &options, None);
            (request.specs.join(" "), request.subdir.unwrap(), request.glibc)
        };
        assert_eq!(request("any", "aarch64"), ("cupy".into(), "linux-aarch64".into(), None));
        assert_eq!(
            request("3.12", "win_amd64"),
            ("cupy python=3.12".into(), "win-64".into(), None)
        );
        assert_eq!(
            request("3.14t", "manylinux2014_x86_64"),
            ("cupy python=3.14 python-freethreading".into(), "linux-64".into(), Some((2, 17)))
        );
    }
}
