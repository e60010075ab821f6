//! The commands that depend on where the program runs: the operating system, a container or a
//! scheduler's job. Each is `None` where no command would be both safe and right.

use cuready_catalogue::causes::KERNEL_LOG;

use super::install::install_command;
use super::windows;
use crate::ContainerRuntime::{Apptainer, Docker, Kubernetes, Lxc, Other, Podman};
use crate::{Installer, Operation, Setup};

const RELOAD_DRIVER_MODULES: &str =
    "sudo modprobe -r nvidia_uvm nvidia_drm nvidia_modeset nvidia && sudo modprobe nvidia";

const SHOW_DRIVER_EVENTS: &str =
    "Get-WinEvent -MaxEvents 20 -FilterHashtable @{LogName='System'; ProviderName='nvlddmkm'}";

const SHOW_CONDA_LIBRARIES: &str =
    r#"export LD_LIBRARY_PATH="$CONDA_PREFIX/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}""#;

pub(super) fn command(operation: &Operation, setup: &Setup) -> Option<String> {
    let (shell, is_linux) = (setup.shell, setup.os.is_linux());
    let fixed = match operation {
        Operation::Shell(command) => command,
        Operation::Cuready(arguments) => {
            return Some(format!("cuready {}", shell.words(arguments)));
        }
        Operation::ShowKernelLog if is_linux => KERNEL_LOG,
        Operation::ShowKernelLog => SHOW_DRIVER_EVENTS,
        // A container cannot do these to its host, and a job must not do them to other jobs.
        Operation::Reboot | Operation::ReloadDriverModules if setup.shares_machine() => {
            return None;
        }
        Operation::Reboot if is_linux => "sudo reboot",
        Operation::Reboot => "Restart-Computer",
        Operation::ReloadDriverModules => is_linux.then_some(RELOAD_DRIVER_MODULES)?,
        Operation::ChangeGpus { arguments, gpus } => {
            let sudo = if is_linux { "sudo " } else { "" };
            let change =
                |gpu: &String| format!("{sudo}nvidia-smi {arguments} -i {}", shell.word(gpu));
            return gpus.iter().map(change).reduce(|first, next| shell.and_then(&first, &next));
        }
        Operation::AvoidNode => match setup.container {
            Some(Kubernetes) => "kubectl cordon NODE",
            _ => setup.is_slurm_job.then_some("sbatch --exclude=\"$SLURMD_NODENAME\" JOB")?,
        },
        Operation::RequestGpuFromScheduler => {
            setup.is_slurm_job.then_some("srun --gres=gpu:1 cuready")?
        }
        Operation::StartContainerWithGpu => match setup.container.unwrap_or(Docker) {
            // Most other runtimes, such as containerd's nerdctl, take Docker's options.
            Docker | Other => "docker run --gpus all IMAGE",
            Podman => "podman run --device nvidia.com/gpu=all IMAGE",
            Apptainer => "apptainer exec --nv IMAGE COMMAND",
            Lxc => "lxc config device add NAME gpu gpu && lxc config set NAME nvidia.runtime=true",
            Kubernetes => return None,
        },
        Operation::StartContainerUnconfined => {
            let start = match setup.container? {
                Docker | Podman => command(&Operation::StartContainerWithGpu, setup)?,
                Apptainer | Kubernetes | Lxc | Other => return None,
            };
            let options = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined";
            return Some(format!("{} {options} IMAGE", start.strip_suffix(" IMAGE")?));
        }
        Operation::RestartContainer => match setup.container? {
            Docker | Other => "docker restart CONTAINER",
            Podman => "podman restart CONTAINER",
            Kubernetes => "kubectl delete pod POD",
            Lxc => "lxc restart NAME",
            Apptainer => return None,
        },
        Operation::JoinGroup(group) => {
            let group = shell.word(group);
            return match setup.container {
                // Apptainer runs a container with the user's own groups.
                None | Some(Apptainer) => Some(format!("sudo usermod -aG {group} \"$USER\"")),
                Some(Docker | Other) => Some(format!("docker run --group-add {group} IMAGE")),
                Some(Podman) => Some(format!("podman run --group-add {group} IMAGE")),
                Some(Kubernetes | Lxc) => None,
            };
        }
        Operation::KeepInCondaEnvironment(name) => {
            let value = shell.value_of(name);
            return Some(format!("conda env config vars set {name}=\"{value}\""));
        }
        Operation::ShowLoaderPackageFolders(folders) => {
            return Some(shell.prepend_package_folders(folders));
        }
        Operation::AddDllFolders { site, folders } => {
            return Some(windows::add_dll_folders(site, folders));
        }
        Operation::TakeOffPath(folder) => return Some(windows::take_off_path(folder)),
        Operation::SetAside(file) => return Some(windows::set_aside(file)),
        // On Windows, conda puts them on PATH itself.
        Operation::ShowLoaderCondaLibraries => is_linux.then_some(SHOW_CONDA_LIBRARIES)?,
        Operation::InstallUbuntuDriver { branch, is_server } => {
            let (option, flavour) = if *is_server { (" --gpgpu", "-server") } else { ("", "") };
            let driver = branch.map(|branch| format!(" nvidia:{branch}{flavour}"));
            return Some(format!(
                "sudo ubuntu-drivers install{option}{}",
                driver.unwrap_or_default()
            ));
        }
        Operation::InstallDnfDriverStream(Some(branch)) => {
            return Some(format!("sudo dnf module install nvidia-driver:{branch}-dkms"));
        }
        Operation::InstallDnfDriverStream(None) => {
            let install = format!("{} nvidia-open", install_command(Installer::Dnf));
            return Some(
                shell.and_then("sudo dnf module enable nvidia-driver:open-dkms", &install),
            );
        }
    };
    Some(fixed.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_container_or_job_is_told_to_take_the_machine_down() {
        let containers = [Docker, Podman, Apptainer, Kubernetes, Lxc, Other]
            .map(|runtime| Setup { container: Some(runtime), ..Setup::default() });
        let job = Setup { is_slurm_job: true, ..Setup::default() };
        for operation in [Operation::Reboot, Operation::ReloadDriverModules] {
            assert!(command(&operation, &Setup::default()).is_some());
            for setup in containers.iter().chain([&job]) {
                assert_eq!(command(&operation, setup), None, "{setup:?}");
            }
        }
    }
}
