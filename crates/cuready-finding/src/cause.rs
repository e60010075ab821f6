//! The catalogue of causes. An id, once released, keeps its meaning.

use schemars::JsonSchema;
use serde::Serialize;

use crate::Scope;

macro_rules! catalogue {
    ($($name:ident, $id:literal, $scope:ident, $meaning:literal, $signs:literal, $remedy:literal;)*) => {
        /// Why something does not run. Later releases add to this list.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
        #[non_exhaustive]
        pub enum Cause {
            $(#[doc = $meaning] #[serde(rename = $id)] $name,)*
        }

        impl Cause {
            /// Every cause, in the manual's order.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The id in reports, such as `no-kernel-image`.
            pub fn id(self) -> &'static str {
                match self { $(Self::$name => $id,)* }
            }

            /// The cause with this id.
            pub fn from_id(id: &str) -> Option<Self> {
                match id { $($id => Some(Self::$name),)* _ => None }
            }

            /// Whose problem it usually is.
            pub fn scope(self) -> Scope {
                match self { $(Self::$name => Scope::$scope,)* }
            }

            /// What it means.
            pub fn explanation(self) -> &'static str {
                match self { $(Self::$name => $meaning,)* }
            }

            /// Its page in the manual, in Markdown.
            pub fn page(self) -> String {
                let (signs, remedy) = match self { $(Self::$name => ($signs, $remedy),)* };
                format!(
                    "# {}\n\n{}\n\nUsual scope: `{}`.\n\n## How it shows\n\n{signs}\n\n## What to do\n\n{remedy}\n",
                    self.id(),
                    self.explanation(),
                    self.scope().word(),
                )
            }
        }
    };
}

catalogue! {
    NoGpu, "no-gpu", Node,
    "The machine has no NVIDIA GPU, so no driver or setting can help.",
    "No device on the PCI bus is an NVIDIA GPU. libcuda is missing, or `cuInit` returns 100. Where the bus cannot be seen, this is only `possible`.",
    "Use a machine that has one. On a cluster, ask the scheduler for a GPU node. `cuready scan --gpu` judges a program without one.";

    DriverMissing, "driver-missing", Node,
    "There is a GPU, but `libcuda.so.1` cannot be loaded. It comes with the driver, not the toolkit.",
    "The loader finds no `libcuda.so.1`, or only a damaged one. The CUDA runtime then reports error 35, as if the driver were too old.",
    "Install the distribution's driver package. If the kernel module is loaded, install the compute libraries of the same version. No pip or conda package holds the driver.";

    DriverStub, "driver-stub", Environment,
    "The toolkit's link-time stub was loaded in place of the driver's libcuda.",
    "Every call returns 34. The stub is in the toolkit's `stubs` folder.",
    "Take that folder off `LD_LIBRARY_PATH`, `/etc/ld.so.conf.d` or the program's RPATH. `cuready which` shows how the loader reaches it.";

    DriverMismatch, "driver-mismatch", Node,
    "libcuda and the kernel module are from different releases of the driver.",
    "The version in libcuda's file name differs from the one in `/proc/driver/nvidia/version`. `cuInit` usually returns 803 or 804, and NVML 18.",
    "After an upgrade, reboot. If a stale libcuda shadows the one that matches, remove it from the loader's path; on `LD_LIBRARY_PATH` that is the user's problem and not the node's.";

    CompatUnsupported, "compat-unsupported", Environment,
    "A forward-compatibility libcuda was loaded, and does not suit this GPU or this driver.",
    "libcuda comes from a `compat` folder, or is newer than both the kernel module and NVML. `cuInit` returns 804 on a GPU that is not a data-centre one, and 803 on a driver that the library does not list.",
    "Take the `compat` folder off the loader's path, so that the driver's own libcuda is used. If the program then needs a newer driver, upgrade the driver.";

    DriverHung, "driver-hung", Node,
    "A driver call did not return within the timeout.",
    "The finding names the call and the GPU. If only NVML hangs and kernels run, it is a warning.",
    "Look in the kernel log for a failed GPU, and reset it or reboot. Many GPUs without persistence mode can take long to start, so try a larger `--timeout`.";

    DriverCrashed, "driver-crashed", Node,
    "A driver call ended the process that made it.",
    "The probe process died of a signal or was made to exit. The finding names the call and the GPU.",
    "Reinstall the driver, so that its libraries and its kernel module match, and reboot.";

    DriverTooOld, "driver-too-old", Program,
    "The driver is older than the program's CUDA runtime, its compression or the GPU requires.",
    "The CUDA runtime reports error 35. From CUDA 11 on, a runtime needs a driver of its own major release. As a warning or a note it is about what nvcc builds.",
    "Upgrade the driver, or use a build made with a CUDA release that the driver supports; `cuready find` looks for one. `cuready repair` mends the compression.";

    DriverWrongForGpu, "driver-wrong-for-gpu", Node,
    "The driver's branch, or its kind of kernel module, does not support the GPU.",
    "The kernel log says so, or the card's generation is outside the driver's range. Fermi ends with branch 390, Kepler with 470, and Maxwell, Pascal and Volta with 580. The open module needs Turing or later, and Blackwell needs the open module.",
    "Install the branch and the kind of module that the finding names, and reboot.";

    ModuleNotLoaded, "module-not-loaded", Node,
    "libcuda is installed, but no kernel module holds the GPU.",
    "`cuInit` returns 100 and NVML 9. The module is not built for the running kernel, is unsigned under Secure Boot, is blacklisted, or was never loaded.",
    "Run `sudo modprobe nvidia`. After a kernel upgrade, rebuild the module. Under Secure Boot, sign it or install the distribution's signed one.";

    NouveauBound, "nouveau-bound", Node,
    "The kernel's own nouveau or nova driver holds the GPU, so NVIDIA's cannot.",
    "The card's `driver` link in sysfs names `nouveau` or `nova_core`, and CUDA finds no device.",
    "Blacklist that driver, rebuild the initial RAM disk and reboot.";

    VfioBound, "vfio-bound", Node,
    "The GPU is set aside for a virtual machine.",
    "The card's `driver` link in sysfs names `vfio-pci` or `pci-stub`, and CUDA finds no device.",
    "Run the program in the virtual machine. Or take the card's id off the kernel's command line and out of `/etc/modprobe.d`, and reboot.";

    UvmBroken, "uvm-broken", Node,
    "The `nvidia_uvm` module, which CUDA needs and `nvidia-smi` does not, is missing or has failed.",
    "`cuInit` returns 999 with no `/dev/nvidia-uvm` or after a suspend, or 3 on a kernel whose memory management the module does not suit.",
    "Create the node with `nvidia-modprobe -u -c 0`, or reload the module once no job uses any GPU. For error 3, load it with `uvm_disable_hmm=1`.";

    WslDriver, "wsl-driver", Node,
    "Under WSL, the libcuda that the Windows driver provides is missing, shadowed or failing.",
    "`/usr/lib/wsl/lib` has no libcuda, a Linux driver's libcuda wins over it, or there is no `/dev/dxg`.",
    "Install the driver in Windows and never inside WSL. Remove any Linux driver package, use WSL 2, and run `wsl --shutdown`, which ends every job in WSL.";

    DevicePermission, "device-permission", Environment,
    "This user may not open the driver's device nodes, or they have not been created.",
    "Opening `/dev/nvidiactl` or a GPU's node is refused, and NVML returns 4. Slurm blocks the GPUs that a job has not asked for.",
    "Join the group that owns the nodes, and log in again. Under Slurm, ask for a GPU. Missing nodes are created by `nvidia-modprobe`.";

    ContainerNoGpu, "container-no-gpu", Environment,
    "The host has a GPU, but this container was started without it.",
    "A card is on the bus, and the container lacks its device nodes or libcuda.",
    "Start it with `docker run --gpus all`, `podman run --device nvidia.com/gpu=all` or `apptainer exec --nv`. On Kubernetes, request `nvidia.com/gpu`. `NVIDIA_DRIVER_CAPABILITIES` must include `compute`.";

    ContainerLostGpu, "container-lost-gpu", Environment,
    "This container has the device nodes, but its cgroup no longer lets it use them.",
    "Opening `/dev/nvidiactl` gives `EPERM`, typically after `systemctl daemon-reload` on the host. NVML says \"Unknown Error\".",
    "Restart the container. To keep it from coming back, pass the GPU through CDI, or name each node with `--device`.";

    SandboxDenied, "sandbox-denied", Environment,
    "A sandbox forbids something that the driver needs.",
    "`cuInit` returns 304, or a device node is refused although its mode allows it. The sandbox can be a seccomp filter, a security profile or a systemd unit's settings.",
    "Run the program outside the sandbox to confirm it, then allow the `/dev/nvidia*` nodes and Unix sockets in it.";

    DeviceHidden, "device-hidden", Environment,
    "`CUDA_VISIBLE_DEVICES` or `CUDA_DEVICE_ORDER` leaves no GPU to use.",
    "`cuInit` returns 100 or 101, and succeeds without the variable. The driver stops reading the list at its first bad entry; if some GPUs are left, this is a note.",
    "Unset it, or list indexes from 0 or UUIDs from `nvidia-smi -L`, each once. Under Slurm, ask for a GPU.";

        DeviceOrdinal, "device-ordinal", Program,
    "The program asks for a GPU past those that it can see.",
    "Choosing a device returns 101, \"invalid device ordinal\". Visible GPUs are numbered from 0, whatever `CUDA_VISIBLE_DEVICES` calls them. In a distributed job, only the ranks past the last GPU fail.",
    "Start no more processes on a node than it has visible GPUs, and number them from 0.";

    ForkedContext, "forked-context", Program,
    "A process started CUDA and then forked, and its child tried to use CUDA.",
    "The child's calls return 3, \"initialization error\". PyTorch says \"Cannot re-initialize CUDA in forked subprocess\". Counting the devices in the parent is enough.",
    "Start workers afresh, as `multiprocessing.set_start_method(\"spawn\")` does, or make the first CUDA call after the fork.";

    ExclusiveMode, "exclusive-mode", Environment,
    "The GPU's compute mode allows no further process.",
    "Opening a context returns 46, and the mode is exclusive or prohibited. The node is busy and not sick.",
    "Wait for the job that holds it, or choose another GPU.";

    MigNoInstance, "mig-no-instance", Node,
    "MIG is on, and the GPU has no compute instance.",
    "CUDA finds no device while NVML lists the GPU in MIG mode. Instances do not survive a reboot, though the mode can.",
    "Create an instance with `nvidia-smi mig -cgi PROFILE -C -i ADDRESS`, or turn MIG off. Without `-i` and the GPU's PCI address, nvidia-smi acts on every GPU.";

    MpsBroken, "mps-broken", Environment,
    "The Multi-Process Service is set up, but does not take this client.",
    "A call returns a code from 805 to 810. With 808 and 809 it works, but has as many clients or connections as the GPU allows.",
    "If it is full, wait for a client to end. Otherwise point `CUDA_MPS_PIPE_DIRECTORY` at the right folder, or restart `nvidia-cuda-mps-control` once its clients have ended. An empty folder bypasses MPS.";

    AddressSpaceLimit, "address-space-limit", Environment,
    "`ulimit -v` leaves the driver too little address space.",
    "`cuInit` returns 2, \"out of memory\", with the GPU's memory free. The driver reserves tens of gigabytes of addresses without using them.",
    "Lift the limit. Under a scheduler, limit resident memory and not virtual memory.";

    FabricManager, "fabric-manager", Node,
    "The GPUs are joined by NVSwitches, and Fabric Manager has not set them up.",
    "`cuInit` returns 802. The manager is absent, stopped, of another version than the driver, or still starting. HGX B200 boards need the NVLink Subnet Manager too. On NVL72 racks and on shared switches, the manager runs on another machine.",
    "Install `nvidia-fabricmanager` in exactly the driver's version and from the driver's source, with `nvlsm` on HGX B200 and later, and enable its service.";

    GpuLost, "gpu-lost", Node,
    "A GPU has fallen off the bus.",
    "NVML returns 15, the kernel log has Xid 79, or the card reads as all ones. One lost GPU can fail `cuInit` for all.",
    "Power the machine off and on. If it comes back, check the card's power, seating and cooling. Until then, hide the card with `CUDA_VISIBLE_DEVICES`.";

    GpuInitFailed, "gpu-init-failed", Node,
    "A GPU is on the bus, but the driver could not start it or needs it reset.",
    "The driver does not list the card. The kernel log has `RmInitAdapter failed`, an invalid BAR or a firmware Xid, or NVML asks for a reset.",
    "Once its jobs have ended, reset that GPU with `nvidia-smi --gpu-reset -i ADDRESS`, or reboot. For an invalid BAR, enable Above 4G Decoding in the firmware or boot with `pci=realloc`.";

    EccError, "ecc-error", Node,
    "A GPU's memory has uncorrectable errors.",
    "A call returns 214, NVML counts such errors or has a repair waiting, or the kernel log has Xid 48, 64, 95 or 140. While kernels still run it is a warning.",
    "Once its jobs have ended, reset that GPU with `nvidia-smi --gpu-reset -i ADDRESS`, which takes the bad memory out of use. If that repair has failed, replace the GPU.";

    OutOfMemory, "out-of-memory", Environment,
    "The GPU has too little free memory for a context or an allocation.",
    "A call returns 2, or cuBLAS or cuDNN cannot make a handle. The node is busy and not sick.",
    "Wait for the jobs that fill it, choose another GPU, or have the program ask for less.";

    NoKernelImage, "no-kernel-image", Program,
    "The program has no machine code for the GPU. As a note: its PTX will be compiled instead.",
    "Loading a kernel returns 209, \"no kernel image is available\". The finding names the library that lacks the code. `CUDA_FORCE_PTX_JIT` has the same effect on a library without PTX.",
    "Rebuild that library for the GPU, or install a build that lists it; `cuready find` looks for one. If it has PTX, `cuready repair` may do without its source.";

    PtxTooNew, "ptx-too-new", Program,
    "Only PTX fits the GPU, and its ISA version is newer than the driver knows.",
    "Loading a kernel returns 222, \"compiled with an unsupported toolchain\".",
    "Upgrade the driver, rebuild with machine code for the GPU, or try `cuready repair`.";

    InvalidPtx, "invalid-ptx", Program,
    "The driver cannot read the PTX.",
    "Loading it returns 200 or 218. A byte order mark at its start is enough. PTX for a newer GPU gives 218 too.",
    "Give it to `ptxas`, which names the line. Save the file without any mark, or generate it again.";

    JitMissing, "jit-missing", Environment,
    "The driver cannot compile PTX: its compiler is switched off or not installed.",
    "Loading PTX returns 223 or 221. If every target has machine code for the GPU, it is a warning.",
    "Unset `CUDA_DISABLE_PTX_JIT` and `CUDA_DISABLE_JIT`, or install `libnvidia-ptxjitcompiler` in the driver's version.";

        KernelFault, "kernel-fault", Program,
    "A kernel went wrong: it used a bad address, failed an assertion, ran too long or was launched too large.",
    "A call returns a code from 700 to 719, or the kernel log has Xid 13, 31 or 43. Kernels run apart from their caller, so a later call reports the fault, and so does every call after that.",
    "Run with `CUDA_LAUNCH_BLOCKING=1` to see which launch it is, and under `compute-sanitizer` to see where. If sound programs fault too, suspect the GPU.";

    ToolkitMissing, "toolkit-missing", Environment,
    "A build, or a program that compiles at run time, finds no CUDA toolkit.",
    "nvcc, ptxas, libdevice or a header is not found. On a host, a `CUDA_HOME` or `CUDA_PATH` that does not exist is a warning, and one without nvcc a note.",
    "Install the toolkit, and point `CUDA_HOME` at the folder that holds `bin/nvcc`.";

    ToolkitWrongForGpu, "toolkit-wrong-for-gpu", Program,
    "nvcc, or the NVRTC or ptxas that a package compiles with, cannot target the GPU.",
    "The compiler says \"Unsupported gpu architecture\". The GPU is newer than the toolkit, or the toolkit has dropped it.",
    "Use a toolkit from the range that the finding names.";

    HostCompilerUnsupported, "host-compiler-unsupported", Environment,
    "nvcc refuses the C++ compiler that it would call, or cannot run it.",
    "Builds stop with \"unsupported GNU version\". The limit is in the toolkit's `host_config.h`.",
    "Install an older compiler and name it with `-ccbin`, or use a newer toolkit.";

    LibraryMissing, "library-missing", Environment,
    "The loader cannot find a CUDA library.",
    "The program stops with \"cannot open shared object file\". A library folder on `PATH`, which the loader never reads, is a warning until a target needs it.",
    "Put the library's folder on `LD_LIBRARY_PATH`, or install the library in the major version that is asked for.";

    LibraryConflict, "library-conflict", Environment,
    "Another copy of a CUDA library wins over the one that the program came with.",
    "`LD_LIBRARY_PATH` outranks a RUNPATH, so a system toolkit displaces pip's `nvidia-*` packages. It is an error if the winner lacks a symbol that is needed, a warning if it is older, and otherwise a note.",
    "Take the other copy's folder off `LD_LIBRARY_PATH`.";

    CpuOnlyBuild, "cpu-only-build", Program,
    "A framework, or a target that `--require` expects to run on a GPU, was built without CUDA.",
    "It holds no GPU code and links no CUDA library. PyTorch says \"not compiled with CUDA enabled\"; others fall back to the CPU in silence.",
    "Install the framework's CUDA build, or build it where nvcc can be found.";

    BuildVersionMismatch, "build-version-mismatch", Environment,
    "Parts that must match are from different releases of CUDA or of a framework.",
    "An extension was built for another PyTorch or another CUDA than the installed one. Or `CUDA_HOME` names one toolkit, and the nvcc on `PATH` is from another.",
    "Install or build the parts for one release. For a build, put `$CUDA_HOME/bin` first on `PATH`.";

    Unknown, "unknown", Environment,
    "None of the other causes. The evidence gives the failing call and its code, or what could not be judged.",
    "A call failed in a way that no rule explains, or a package compiles its kernels with a compiler that cannot be seen.",
    "See whether `nvidia-smi` works, and read the kernel log. `cuready snapshot` saves the facts for a bug report.";
}
