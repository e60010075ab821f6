//! One entry for each cause, in the manual's order. [`Entry`] says what each field is for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Entry, KERNEL_LOG, RELOAD_UVM, Scope, causes};

const RESET: &str = "Once its jobs have ended, reset that GPU alone with `nvidia-smi --gpu-reset -i ADDRESS`, or reboot";

causes! {
    NoGpu {
        id: "no-gpu",
        scope: Node,
        meaning: "The machine has no NVIDIA GPU, so no driver or setting can help.",
        symptoms: "No device on the PCI bus is an NVIDIA GPU. libcuda is missing, or `cuInit` returns 100. Where the bus cannot be seen, this is only `possible`.",
        remedy: "Use a machine that has one. On a cluster, ask the scheduler for a GPU node. `cuready scan --gpu` judges a program without one.",
        summary: "the machine has no NVIDIA GPU",
        test: "Run this; if it prints nothing, there is no NVIDIA GPU",
        test_command: "lspci -d 10de:",
        fix: "Use a machine that has one; on a cluster, ask the scheduler for a GPU node",
        fix_command: None,
    }

    DriverMissing {
        id: "driver-missing",
        scope: Node,
        meaning: "There is a GPU, but `libcuda.so.1` cannot be loaded. It comes with the driver, not the toolkit.",
        symptoms: "The loader finds no `libcuda.so.1`, or only a damaged one. The CUDA runtime then reports error 35, as if the driver were too old.",
        remedy: "Install the distribution's driver package. If the kernel module is loaded, install the compute libraries of the same version. No pip or conda package holds the driver.",
        summary: "the NVIDIA driver's libraries are not installed",
        test: "Run this; if it finds no libcuda, the driver is not installed",
        test_command: "cuready which",
        fix: "Install the distribution's driver package; no toolkit, pip or conda package includes it",
        fix_command: None,
    }

    DriverStub {
        id: "driver-stub",
        scope: Environment,
        meaning: "The toolkit's link-time stub was loaded in place of the driver's libcuda.",
        symptoms: "Every call returns 34. The stub is in the toolkit's `stubs` folder.",
        remedy: "Take that folder off `LD_LIBRARY_PATH`, `/etc/ld.so.conf.d` or the program's RPATH. `cuready which` shows how the loader reaches it.",
        summary: "the toolkit's stub was loaded in place of the driver's libcuda",
        test: "Run this, and see whether libcuda comes from a stubs folder",
        test_command: "cuready which PROGRAM",
        fix: "Take the stubs folder off LD_LIBRARY_PATH or the program's RPATH; this command shows which of them has it",
        fix_command: Some("cuready which PROGRAM"),
    }

    DriverMismatch {
        id: "driver-mismatch",
        scope: Node,
        meaning: "libcuda and the kernel module are from different releases of the driver.",
        symptoms: "The version in libcuda's file name differs from the one in `/proc/driver/nvidia/version`. `cuInit` usually returns 803 or 804, and NVML 18.",
        remedy: "After an upgrade, reboot. If a stale libcuda shadows the one that matches, remove it from the loader's path; on `LD_LIBRARY_PATH` that is the user's problem and not the node's.",
        summary: "the driver's libraries and its kernel module are from different releases",
        test: "Run this, and see whether the module and libcuda have different versions",
        test_command: "cat /proc/driver/nvidia/version; cuready which",
        fix: "After an upgrade, reboot; otherwise remove the stale libraries",
        fix_command: None,
    }

    CompatUnsupported {
        id: "compat-unsupported",
        scope: Environment,
        meaning: "A forward-compatibility libcuda was loaded, and does not suit this GPU or this driver.",
        symptoms: "libcuda comes from a `compat` folder, or is newer than both the kernel module and NVML. `cuInit` returns 804 on a GPU that is not a data-centre one, and 803 on a driver that the library does not list.",
        remedy: "Take the `compat` folder off the loader's path, so that the driver's own libcuda is used. If the program then needs a newer driver, upgrade the driver.",
        summary: "a forward-compatibility libcuda was loaded, and does not suit this GPU or driver",
        test: "Run this, and see whether libcuda comes from a compat folder or the cuda-compat package",
        test_command: "cuready which",
        fix: "Take that libcuda off the loader's path; if the program then needs a newer driver, upgrade it",
        fix_command: None,
    }

    DriverHung {
        id: "driver-hung",
        scope: Node,
        meaning: "A driver call did not return within the timeout.",
        symptoms: "The finding names the call and the GPU. If only NVML hangs and kernels run, it is a warning.",
        remedy: "Look in the kernel log for a failed GPU, and reset it or reboot. Many GPUs without persistence mode can take long to start, so try a larger `--timeout`.",
        summary: "the driver has stopped answering",
        test: "Run this; if it hangs too, the driver is stuck",
        test_command: "timeout 20 nvidia-smi",
        fix: RESET,
        fix_command: None,
    }

    DriverCrashed {
        id: "driver-crashed",
        scope: Node,
        meaning: "A driver call ended the process that made it.",
        symptoms: "The probe process died of a signal or was made to exit. The finding names the call and the GPU.",
        remedy: "Reinstall the driver, so that its libraries and its kernel module match, and reboot.",
        summary: "the driver crashed",
        test: "Run this; if a small kernel crashes too, the driver is at fault",
        test_command: "cuready",
        fix: "Reinstall the driver, so that its libraries and its module match, and reboot",
        fix_command: None,
    }

    DriverTooOld {
        id: "driver-too-old",
        scope: Program,
        meaning: "The driver is older than the program's CUDA runtime, its compression or the GPU requires.",
        symptoms: "The CUDA runtime reports error 35. From CUDA 11 on, a runtime needs a driver of its own major release. As a warning or a note it is about what nvcc builds.",
        remedy: "Upgrade the driver, or use a build made with a CUDA release that the driver supports; `cuready find` looks for one. `cuready repair` mends the compression.",
        summary: "the driver is older than the program needs",
        test: "Run this to see whether the program needs a newer driver",
        test_command: "cuready check PROGRAM",
        fix: "Upgrade the driver, or use a build for a CUDA release that it supports",
        fix_command: None,
    }

    DriverWrongForGpu {
        id: "driver-wrong-for-gpu",
        scope: Node,
        meaning: "The driver's branch, or its kind of kernel module, does not support the GPU.",
        symptoms: "The kernel log says so, or the card's generation is outside the driver's range. Fermi ends with branch 390, Kepler with 470, and Maxwell, Pascal and Volta with 580. The open module needs Turing or later, and Blackwell needs the open module.",
        remedy: "Install the branch and the kind of module that the finding names, and reboot.",
        summary: "the driver's branch, or its kind of kernel module, does not support the GPU",
        test: "Run this, and see whether the driver says that it does not support the GPU",
        test_command: KERNEL_LOG,
        fix: "Install the driver that suits the GPU; run this on that machine to learn which one that is",
        fix_command: Some("cuready"),
    }

    ModuleNotLoaded {
        id: "module-not-loaded",
        scope: Node,
        meaning: "libcuda is installed, but no kernel module holds the GPU.",
        symptoms: "`cuInit` returns 100 and NVML 9. The module is not built for the running kernel, is unsigned under Secure Boot, is blacklisted, or was never loaded.",
        remedy: "Run `sudo modprobe nvidia`. After a kernel upgrade, rebuild the module. Under Secure Boot, sign it or install the distribution's signed one.",
        summary: "the driver's kernel module is not loaded",
        test: "Run this; if the file does not exist, the module is not loaded",
        test_command: "cat /proc/driver/nvidia/version",
        fix: "Load it; after a kernel upgrade rebuild it first, and under Secure Boot sign it",
        fix_command: Some("sudo modprobe nvidia"),
    }

    NouveauBound {
        id: "nouveau-bound",
        scope: Node,
        meaning: "The kernel's own nouveau or nova driver holds the GPU, so NVIDIA's cannot.",
        symptoms: "The card's `driver` link in sysfs names `nouveau` or `nova_core`, and CUDA finds no device.",
        remedy: "Blacklist that driver, rebuild the initial RAM disk and reboot.",
        summary: "the kernel's own nouveau or nova driver holds the GPU",
        test: "Run this, and see whether the driver in use is nouveau or nova",
        test_command: "lspci -k -d 10de:",
        fix: "Blacklist it, rebuild the initial RAM disk and reboot",
        fix_command: None,
    }

    VfioBound {
        id: "vfio-bound",
        scope: Node,
        meaning: "The GPU is set aside for a virtual machine.",
        symptoms: "The card's `driver` link in sysfs names `vfio-pci` or `pci-stub`, and CUDA finds no device.",
        remedy: "Run the program in the virtual machine. Or take the card's id off the kernel's command line and out of `/etc/modprobe.d`, and reboot.",
        summary: "the GPU is set aside for a virtual machine",
        test: "Run this, and see whether the driver in use is vfio-pci",
        test_command: "lspci -k -d 10de:",
        fix: "Take the card's id off the kernel's command line and out of /etc/modprobe.d, and reboot",
        fix_command: None,
    }

    UvmBroken {
        id: "uvm-broken",
        scope: Node,
        meaning: "The `nvidia_uvm` module, which CUDA needs and `nvidia-smi` does not, is missing or has failed.",
        symptoms: "`cuInit` returns 999 with no `/dev/nvidia-uvm` or after a suspend, or 3 on a kernel whose memory management the module does not suit.",
        remedy: "Create the node with `nvidia-modprobe -u -c 0`, or reload the module once no job uses any GPU. For error 3, load it with `uvm_disable_hmm=1`.",
        summary: "the nvidia_uvm module is missing or has failed, as it can after a suspend",
        test: "Run this, and see whether nvidia-smi works while CUDA does not",
        test_command: "nvidia-smi -L; cuready",
        fix: "Unload that module and load it again, once no job uses any GPU",
        fix_command: Some(RELOAD_UVM),
    }

    WslDriver {
        id: "wsl-driver",
        scope: Node,
        meaning: "Under WSL, the libcuda that the Windows driver provides is missing, shadowed or failing.",
        symptoms: "`/usr/lib/wsl/lib` has no libcuda, a Linux driver's libcuda wins over it, or there is no `/dev/dxg`.",
        remedy: "Install the driver in Windows and never inside WSL. Remove any Linux driver package, use WSL 2, and run `wsl --shutdown`, which ends every job in WSL.",
        summary: "under WSL, the Windows driver is missing, shadowed or failing",
        test: "Run this; under WSL, libcuda must come from /usr/lib/wsl/lib",
        test_command: "uname -r; cuready which",
        fix: "Install or update the driver in Windows, never inside WSL, and restart WSL",
        fix_command: None,
    }

    DevicePermission {
        id: "device-permission",
        scope: Environment,
        meaning: "This user may not open the driver's device nodes, or they have not been created.",
        symptoms: "Opening `/dev/nvidiactl` or a GPU's node is refused, and NVML returns 4. Slurm blocks the GPUs that a job has not asked for.",
        remedy: "Join the group that owns the nodes, and log in again. Under Slurm, ask for a GPU. Missing nodes are created by `nvidia-modprobe`.",
        summary: "this user may not open the driver's device nodes",
        test: "Run this, and see whether the device nodes belong to a group that you are not in",
        test_command: "ls -l /dev/nvidia*; id",
        fix: "Join the group that owns them and log in again; under Slurm, ask for a GPU",
        fix_command: None,
    }

    ContainerNoGpu {
        id: "container-no-gpu",
        scope: Environment,
        meaning: "The host has a GPU, but this container was started without it.",
        symptoms: "A card is on the bus, and the container lacks its device nodes or libcuda.",
        remedy: "Start it with `docker run --gpus all`, `podman run --device nvidia.com/gpu=all` or `apptainer exec --nv`. On Kubernetes, request `nvidia.com/gpu`. `NVIDIA_DRIVER_CAPABILITIES` must include `compute`.",
        summary: "the container was started without the GPU",
        test: "Run this in the container, and see whether it lacks device nodes that its host has",
        test_command: "ls /dev/nvidia*",
        fix: "Start it with `--gpus all`, `--device nvidia.com/gpu=all` or `--nv`; on Kubernetes, request nvidia.com/gpu",
        fix_command: None,
    }

    ContainerLostGpu {
        id: "container-lost-gpu",
        scope: Environment,
        meaning: "This container has the device nodes, but its cgroup no longer lets it use them.",
        symptoms: "Opening `/dev/nvidiactl` gives `EPERM`, typically after `systemctl daemon-reload` on the host. NVML says \"Unknown Error\".",
        remedy: "Restart the container. To keep it from coming back, pass the GPU through CDI, or name each node with `--device`.",
        summary: "a running container has lost its access to the GPU",
        test: "Run this in the container and on its host, and see whether only the container gets \"Unknown Error\"",
        test_command: "nvidia-smi",
        fix: "Restart the container; to prevent this in future, pass the GPU through CDI",
        fix_command: None,
    }

    SandboxDenied {
        id: "sandbox-denied",
        scope: Environment,
        meaning: "A sandbox forbids something that the driver needs.",
        symptoms: "`cuInit` returns 304, or a device node is refused although its mode allows it. The sandbox can be a seccomp filter, a security profile or a systemd unit's settings.",
        remedy: "Run the program outside the sandbox to confirm it, then allow the `/dev/nvidia*` nodes and Unix sockets in it.",
        summary: "a sandbox forbids something that the driver needs",
        test: "Run this outside the sandbox; if CUDA works there, the sandbox is the cause",
        test_command: "cuready",
        fix: "Allow the /dev/nvidia* nodes and Unix sockets in its seccomp filter or security profile",
        fix_command: None,
    }

    DeviceHidden {
        id: "device-hidden",
        scope: Environment,
        meaning: "`CUDA_VISIBLE_DEVICES` or `CUDA_DEVICE_ORDER` leaves no GPU to use.",
        symptoms: "`cuInit` returns 100 or 101, and succeeds without the variable. The driver stops reading the list at its first bad entry; if some GPUs are left, this is a note.",
        remedy: "Unset it, or list indexes from 0 or UUIDs from `nvidia-smi -L`, each once. Under Slurm, ask for a GPU.",
        summary: "CUDA_VISIBLE_DEVICES hides the GPUs",
        test: "Run this in the program's environment, and look for an empty list, or an entry that is repeated or names no GPU",
        test_command: "printenv CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER",
        fix: "Unset it, in the shell or in the program, or list indexes from 0, each once",
        fix_command: None,
    }

    DeviceOrdinal {
        id: "device-ordinal",
        scope: Program,
        meaning: "The program asks for a higher GPU index than it can see.",
        symptoms: "Choosing a device returns 101, \"invalid device ordinal\". Visible GPUs are numbered from 0, whatever `CUDA_VISIBLE_DEVICES` calls them. In a distributed job, only the ranks past the last GPU fail.",
        remedy: "Start no more processes on a node than it has visible GPUs, and number them from 0.",
        summary: "the program asks for a higher GPU index than it can see",
        test: "Run this, and see whether there are fewer GPUs than the program or its launcher expects",
        test_command: "cuready devices",
        fix: "Number the visible GPUs from 0, and start no more processes on a node than it has GPUs",
        fix_command: None,
    }

    ForkedContext {
        id: "forked-context",
        scope: Program,
        meaning: "A process started CUDA and then forked, and its child tried to use CUDA.",
        symptoms: "The child's calls return 3, \"initialization error\". PyTorch says \"Cannot re-initialize CUDA in forked subprocess\". Counting the devices in the parent is enough.",
        remedy: "Start workers afresh, as `multiprocessing.set_start_method(\"spawn\")` does, or make the first CUDA call after the fork.",
        summary: "a process started CUDA and then forked",
        test: "Run this while the program runs, and see whether only its child processes fail",
        test_command: "ps -f --forest",
        fix: "Start workers afresh, in Python with multiprocessing.set_start_method(\"spawn\"), or first use CUDA after the fork",
        fix_command: None,
    }

    ExclusiveMode {
        id: "exclusive-mode",
        scope: Environment,
        meaning: "The GPU's compute mode allows no further process.",
        symptoms: "Opening a context returns 46, and the mode is exclusive or prohibited. The node is busy and not sick.",
        remedy: "Wait for the job that holds it, or choose another GPU.",
        summary: "the GPU allows one process or thread at a time, and is in use",
        test: "Run this, and see whether the compute mode is other than Default",
        test_command: "nvidia-smi --query-gpu=compute_mode --format=csv",
        fix: "Wait for the job that holds it, or give each process a GPU of its own",
        fix_command: None,
    }

    MigNoInstance {
        id: "mig-no-instance",
        scope: Node,
        meaning: "MIG is on, and the GPU has no compute instance.",
        symptoms: "CUDA finds no device while NVML lists the GPU in MIG mode. Instances do not survive a reboot, though the mode can.",
        remedy: "Create an instance with `nvidia-smi mig -cgi PROFILE -C -i ADDRESS`, or turn MIG off. Without `-i` and the GPU's PCI address, nvidia-smi acts on every GPU.",
        summary: "MIG is on, and the GPU has no instance",
        test: "Run this, and see whether MIG is enabled on a GPU that lists no MIG device",
        test_command: "nvidia-smi -L; nvidia-smi --query-gpu=mig.mode.current --format=csv",
        fix: "Create an instance with `nvidia-smi mig -cgi PROFILE -C -i ADDRESS`, or turn MIG off",
        fix_command: None,
    }

    MpsBroken {
        id: "mps-broken",
        scope: Environment,
        meaning: "The Multi-Process Service is set up, but does not accept this program.",
        symptoms: "A call returns a code from 805 to 810. With 808 and 809 it works, but has as many clients or connections as the GPU allows.",
        remedy: "If it is full, wait for a client to end. Otherwise point `CUDA_MPS_PIPE_DIRECTORY` at the right folder, or restart `nvidia-cuda-mps-control` once its clients have ended. An empty folder bypasses MPS.",
        summary: "the Multi-Process Service does not accept this program",
        test: "Run this, and look for an error in the logs of MPS",
        test_command: "tail /var/log/nvidia-mps/*.log",
        fix: "If it has too many clients, wait for one to end; otherwise point CUDA_MPS_PIPE_DIRECTORY at the right folder, or restart it once its clients have ended",
        fix_command: None,
    }

    AddressSpaceLimit {
        id: "address-space-limit",
        scope: Environment,
        meaning: "`ulimit -v` leaves the driver too little address space.",
        symptoms: "`cuInit` returns 2, \"out of memory\", with the GPU's memory free. The driver reserves tens of gigabytes of addresses without using them.",
        remedy: "Lift the limit. Under a scheduler, limit resident memory and not virtual memory.",
        summary: "the driver cannot reserve its address space",
        test: "Run this; any answer but \"unlimited\" is a limit. AddressSanitizer in the program has the same effect",
        test_command: "ulimit -v",
        fix: "Lift the limit on virtual memory; for AddressSanitizer set ASAN_OPTIONS=protect_shadow_gap=0",
        fix_command: None,
    }

    FabricManager {
        id: "fabric-manager",
        scope: Node,
        meaning: "The GPUs are joined by NVSwitches, and Fabric Manager has not set them up.",
        symptoms: "`cuInit` returns 802. The manager is absent, stopped, of another version than the driver, or still starting. HGX B200 boards need the NVLink Subnet Manager too. On NVL72 racks and on shared switches, the manager runs on another machine.",
        remedy: "Install `nvidia-fabricmanager` in exactly the driver's version and from the driver's source, with `nvlsm` on HGX B200 and later, and enable its service.",
        summary: "Fabric Manager has not set up the GPUs' NVSwitches",
        test: "Run this; on a machine with NVSwitches, the service must be running",
        test_command: "systemctl status nvidia-fabricmanager",
        fix: "Install it in exactly the driver's version, and start it",
        fix_command: Some("sudo systemctl enable --now nvidia-fabricmanager"),
    }

    GpuLost {
        id: "gpu-lost",
        scope: Node,
        meaning: "A GPU has fallen off the bus.",
        symptoms: "NVML returns 15, the kernel log has Xid 79, or the card reads as all ones. One lost GPU can fail `cuInit` for all.",
        remedy: "Power the machine off and on. If it comes back, check the card's power, seating and cooling. Until then, hide the card with `CUDA_VISIBLE_DEVICES`.",
        summary: "a GPU has fallen off the bus",
        test: "Run this, and look for Xid 79",
        test_command: KERNEL_LOG,
        fix: "Power the machine off and on; if it happens again, check the card's power, seating and cooling",
        fix_command: None,
    }

    GpuInitFailed {
        id: "gpu-init-failed",
        scope: Node,
        meaning: "A GPU is on the bus, but the driver could not start it or needs it reset.",
        symptoms: "The driver does not list the card. The kernel log has `RmInitAdapter failed`, an invalid BAR or a firmware Xid, or NVML asks for a reset.",
        remedy: "Once its jobs have ended, reset that GPU with `nvidia-smi --gpu-reset -i ADDRESS`, or reboot. For an invalid BAR, enable Above 4G Decoding in the firmware or boot with `pci=realloc`.",
        summary: "the driver cannot start a GPU, or needs it reset",
        test: "Run this, and look for RmInitAdapter or an Xid",
        test_command: KERNEL_LOG,
        fix: RESET,
        fix_command: None,
    }

    EccError {
        id: "ecc-error",
        scope: Node,
        meaning: "A GPU's memory has uncorrectable errors.",
        symptoms: "A call returns 214, NVML counts such errors or has a repair waiting, or the kernel log has Xid 48, 64, 95 or 140. While kernels still run it is a warning.",
        remedy: "Once its jobs have ended, reset that GPU with `nvidia-smi --gpu-reset -i ADDRESS`, which takes the bad memory out of use. If that repair has failed, replace the GPU.",
        summary: "a GPU's memory has uncorrectable errors",
        test: "Run this, and look for uncorrectable errors",
        test_command: "nvidia-smi -q -d ECC,ROW_REMAPPER",
        fix: "Once its jobs have ended, reset that GPU alone, which takes the bad memory out of use; if that fails, replace it",
        fix_command: None,
    }

    OutOfMemory {
        id: "out-of-memory",
        scope: Environment,
        meaning: "The GPU has too little free memory for a context or an allocation.",
        symptoms: "A call returns 2, or cuBLAS or cuDNN cannot make a handle. The node is busy and not sick.",
        remedy: "Wait for the jobs that fill it, choose another GPU, or have the program ask for less.",
        summary: "the GPU has too little free memory",
        test: "Run this while the program runs, and see whether the GPU's memory is nearly full",
        test_command: "nvidia-smi",
        fix: "Wait for the other jobs on it, choose another GPU, or have the program ask for less",
        fix_command: None,
    }

    NoKernelImage {
        id: "no-kernel-image",
        scope: Program,
        meaning: "The program has no machine code for the GPU. As a note: its PTX will be compiled instead.",
        symptoms: "Loading a kernel returns 209, \"no kernel image is available\". The finding names the library that lacks the code. `CUDA_FORCE_PTX_JIT` has the same effect on a library without PTX.",
        remedy: "Rebuild that library for the GPU, or install a build that lists it; `cuready find` looks for one. If it has PTX, `cuready repair` may do without its source.",
        summary: "the program has no code for this GPU",
        test: "Run this to see whether one of the program's files is built only for other GPUs",
        test_command: "cuready check PROGRAM",
        fix: "Rebuild for this GPU, or install a build that has code for it; this command names the library that lacks the code",
        fix_command: Some("cuready run -- PROGRAM"),
    }

    PtxTooNew {
        id: "ptx-too-new",
        scope: Program,
        meaning: "Only PTX fits the GPU, and its ISA version is newer than the driver knows.",
        symptoms: "Loading a kernel returns 222, \"compiled with an unsupported toolchain\".",
        remedy: "Upgrade the driver, rebuild with machine code for the GPU, or try `cuready repair`.",
        summary: "the program's PTX is from a newer toolkit than the driver knows",
        test: "Run this to see whether the program's PTX is newer than the driver can compile",
        test_command: "cuready check PROGRAM",
        fix: "Upgrade the driver, or rebuild with machine code for this GPU",
        fix_command: None,
    }

    InvalidPtx {
        id: "invalid-ptx",
        scope: Program,
        meaning: "The driver cannot read the PTX.",
        symptoms: "Loading it returns 200 or 218. A byte order mark at its start is enough. PTX for a newer GPU gives 218 too.",
        remedy: "Give it to `ptxas`, which names the line. Save the file without any mark, or generate it again.",
        summary: "the PTX does not compile",
        test: "Run this; if the assembler refuses the file too, the PTX is invalid",
        test_command: "ptxas -arch=sm_XY FILE.ptx",
        fix: "Correct the line that ptxas names, or generate the PTX again",
        fix_command: None,
    }

    JitMissing {
        id: "jit-missing",
        scope: Environment,
        meaning: "The driver cannot compile PTX: its compiler is switched off or not installed.",
        symptoms: "Loading PTX returns 223 or 221. If every target has machine code for the GPU, it is a warning.",
        remedy: "Unset `CUDA_DISABLE_PTX_JIT` and `CUDA_DISABLE_JIT`, or install `libnvidia-ptxjitcompiler` in the driver's version.",
        summary: "the driver's PTX compiler is switched off or not installed",
        test: "Run this; if a small kernel fails too, the driver cannot compile PTX",
        test_command: "cuready",
        fix: "Unset CUDA_DISABLE_PTX_JIT, or install libnvidia-ptxjitcompiler in the driver's version",
        fix_command: None,
    }

    KernelFault {
        id: "kernel-fault",
        scope: Program,
        meaning: "A kernel went wrong: it used a bad address, failed an assertion, ran too long or was launched too large.",
        symptoms: "A call returns a code from 700 to 719, or the kernel log has Xid 13, 31 or 43. Kernels run apart from their caller, so a later call reports the fault, and so does every call after that.",
        remedy: "Run with `CUDA_LAUNCH_BLOCKING=1` to see which launch it is, and under `compute-sanitizer` to see where. If sound programs fault too, suspect the GPU.",
        summary: "a kernel faulted, and the calls after it report that",
        test: "Run this to find the bad access",
        test_command: "compute-sanitizer PROGRAM",
        fix: "Find the launch with CUDA_LAUNCH_BLOCKING=1, and the line with the sanitizer",
        fix_command: Some("compute-sanitizer PROGRAM"),
    }

    ToolkitMissing {
        id: "toolkit-missing",
        scope: Environment,
        meaning: "A build, or a program that compiles at run time, finds no CUDA toolkit.",
        symptoms: "nvcc, ptxas, libdevice or a header is not found. On a host, a `CUDA_HOME` or `CUDA_PATH` that does not exist is a warning, and one without nvcc a note.",
        remedy: "Install the toolkit, and point `CUDA_HOME` at the folder that holds `bin/nvcc`.",
        summary: "no CUDA toolkit was found",
        test: "Run this; if the command is not found, there is no toolkit on PATH",
        test_command: "nvcc --version",
        fix: "Install the toolkit, put its bin folder on PATH, and point CUDA_HOME at it",
        fix_command: None,
    }

    ToolkitWrongForGpu {
        id: "toolkit-wrong-for-gpu",
        scope: Program,
        meaning: "nvcc, or the NVRTC or ptxas that a package compiles with, cannot target the GPU.",
        symptoms: "The compiler says \"Unsupported gpu architecture\". The GPU is newer than the toolkit, or the toolkit has dropped it.",
        remedy: "Use a toolkit from the range that the finding names.",
        summary: "the compiler cannot build for this GPU",
        test: "Run this, and see whether the GPU is missing from the list",
        test_command: "nvcc --list-gpu-code",
        fix: "Use a toolkit that knows the GPU, or a release of the package that bundles one",
        fix_command: None,
    }

    HostCompilerUnsupported {
        id: "host-compiler-unsupported",
        scope: Environment,
        meaning: "nvcc refuses the C++ compiler that it would call, or cannot run it.",
        symptoms: "Builds stop with \"unsupported GNU version\". The limit is in the toolkit's `host_config.h`.",
        remedy: "Install an older compiler and name it with `-ccbin`, or use a newer toolkit.",
        summary: "nvcc does not support this C++ compiler",
        test: "Run this, and look for a warning about nvcc and the C++ compiler",
        test_command: "cuready",
        fix: "Have nvcc use an older compiler, or use a newer toolkit",
        fix_command: Some("nvcc -ccbin /path/to/older/g++ ..."),
    }

    LibraryMissing {
        id: "library-missing",
        scope: Environment,
        meaning: "The loader cannot find a CUDA library.",
        symptoms: "The program stops with \"cannot open shared object file\". A library folder on `PATH`, which the loader never reads, is a warning until a target needs it.",
        remedy: "Put the library's folder on `LD_LIBRARY_PATH`, or install the library in the major version that is asked for.",
        summary: "the loader cannot find a CUDA library",
        test: "Run this to see whether the program lacks a library",
        test_command: "cuready check PROGRAM",
        fix: "Install it in that major version, or put its folder on LD_LIBRARY_PATH",
        fix_command: None,
    }

    LibraryConflict {
        id: "library-conflict",
        scope: Environment,
        meaning: "Another copy of a library is loaded instead of the one that the program came with.",
        symptoms: "`LD_LIBRARY_PATH` outranks a RUNPATH, so a system toolkit displaces pip's `nvidia-*` packages. It is an error if the winner lacks a symbol that is needed, a warning if it is older, and otherwise a note. Two packages can also own the same files, as onnxruntime and onnxruntime-gpu do.",
        remedy: "Take the other copy's folder off `LD_LIBRARY_PATH`. Of two such packages, remove both and install one again.",
        summary: "another copy of a CUDA library is loaded instead of the one that the program came with",
        test: "Run this; if the program then works, a library on LD_LIBRARY_PATH is the cause",
        test_command: "env -u LD_LIBRARY_PATH PROGRAM",
        fix: "Take the other copy's folder off LD_LIBRARY_PATH, or uninstall the package that put it there",
        fix_command: None,
    }

    CpuOnlyBuild {
        id: "cpu-only-build",
        scope: Program,
        meaning: "A framework, or a target that `--require` expects to run on a GPU, was built without CUDA.",
        symptoms: "It holds no GPU code and links no CUDA library. PyTorch says \"not compiled with CUDA enabled\"; others fall back to the CPU in silence.",
        remedy: "Install the framework's CUDA build, or build it where nvcc can be found.",
        summary: "the program was built without CUDA",
        test: "Run this to see whether the program has any GPU code",
        test_command: "cuready scan PROGRAM",
        fix: "Install its CUDA build, or build it where nvcc can be found",
        fix_command: None,
    }

    BuildVersionMismatch {
        id: "build-version-mismatch",
        scope: Environment,
        meaning: "Parts that must match are from different releases of CUDA or of a framework.",
        symptoms: "An extension was built for another PyTorch, another C++ ABI or another CUDA than the installed one, and its import fails with \"undefined symbol\" or a missing library. Or `CUDA_HOME` names one toolkit, and the nvcc on `PATH` is from another.",
        remedy: "Install or build the parts for one release. For a build, put `$CUDA_HOME/bin` first on `PATH`.",
        summary: "parts that must match were built for different releases",
        test: "Run this, and see whether nvcc and the packages are for different CUDA releases",
        test_command: "nvcc --version; pip list",
        fix: "Install or build them for one release of CUDA and of the framework",
        fix_command: None,
    }

    GpuLacksFeature {
        id: "gpu-lacks-feature",
        scope: Program,
        meaning: "A package needs instructions that this GPU does not have, so no rebuild helps.",
        symptoms: "Triton needs compute capability 7.0, and FlashAttention 8.0. Such a package says so as it starts, or fails in its compiler.",
        remedy: "Use a newer GPU, an older release of the package, or another back end of the program, such as `attn_implementation=\"sdpa\"` in place of FlashAttention.",
        summary: "a package needs a newer GPU",
        test: "Run this, and compare the GPU's capability with the one that the package asks for",
        test_command: "nvidia-smi --query-gpu=name,compute_cap --format=csv",
        fix: "Use a newer GPU, or have the program do without that package",
        fix_command: None,
    }

    LoaderRefusesLibrary {
        id: "loader-refuses-library",
        scope: Environment,
        meaning: "A library is there, but the system's loader will not load it.",
        symptoms: "An import fails with \"version `GLIBC_2.38' not found\", because the library was built on a newer system. Or, from glibc 2.41 on, it fails with \"cannot enable executable stack\".",
        remedy: "For a version, install a build for older systems, or use a newer container. For the stack, install a newer release, or clear the mark with `patchelf --clear-execstack`.",
        summary: "the loader refuses a library",
        test: "Run this, and see whether it names a version that is not found",
        test_command: "ldd LIBRARY",
        fix: "Install a build for older systems, or use a container with a newer one",
        fix_command: None,
    }

    JitBuildToolsMissing {
        id: "jit-build-tools-missing",
        scope: Environment,
        meaning: "A package compiles code as it runs, and a tool that it needs for that is not installed.",
        symptoms: "Triton, and so `torch.compile`, needs a C compiler and Python's headers, which slim images lack. JAX, TensorFlow and Numba need ptxas or libdevice from the toolkit.",
        remedy: "Install gcc and the headers of your Python, such as `python3-dev`, or NVIDIA's package `nvidia-cuda-nvcc`. If `CC` is set, it must name a program.",
        summary: "the program compiles code as it runs, and lacks a tool for that",
        test: "Run this, and see whether it names a missing tool",
        test_command: "cuready check --env",
        fix: "Install gcc and the headers of this Python, such as build-essential and python3-dev",
        fix_command: None,
    }

    StaleEngine {
        id: "stale-engine",
        scope: Program,
        meaning: "An engine, or another compiled file that a program keeps, was made for another GPU or another release of its library.",
        symptoms: "TensorRT refuses to deserialize a plan file. An engine runs only on the kind of GPU, and with the release of TensorRT, that built it.",
        remedy: "Delete the engine file, and build it again on the machine and in the environment that will run it.",
        summary: "the engine file was built for another GPU or another release of TensorRT",
        test: "Run this on the engine; if it does not load, it is from another GPU or release",
        test_command: "trtexec --loadEngine=FILE",
        fix: "Delete the engine file, and build it again on this GPU with this TensorRT",
        fix_command: None,
    }

    ContainerToolkitBroken {
        id: "container-toolkit-broken",
        scope: Node,
        meaning: "The NVIDIA Container Toolkit is installed, but fails, or describes a driver that is gone.",
        symptoms: "A container that asks for a GPU does not start. The toolkit's hook fails, or the engine cannot resolve a CDI device or find a file of the previous driver. Where the toolkit is not installed at all, the cause is `container-no-gpu`.",
        remedy: "Upgrade `nvidia-container-toolkit`, and register it again with `nvidia-ctk runtime configure`. After each change of driver, run `nvidia-ctk cdi generate` again. Restarting Docker stops its containers.",
        summary: "the NVIDIA Container Toolkit cannot give the container its GPU",
        test: "Run this on the host; it must list the GPUs",
        test_command: "nvidia-container-cli info",
        fix: "Upgrade the NVIDIA Container Toolkit and register it again. Then restart Docker, which stops its running containers",
        fix_command: Some("sudo nvidia-ctk runtime configure --runtime=docker"),
    }

    BadSetting {
        id: "bad-setting",
        scope: Environment,
        meaning: "An environment variable has a value that a framework cannot read, or that keeps it off the GPU.",
        symptoms: "PyTorch raises at its first use of the GPU over `PYTORCH_CUDA_ALLOC_CONF`, JAX computes on the CPU under `JAX_PLATFORMS=cpu`, or an extension is built without this GPU because of `TORCH_CUDA_ARCH_LIST`.",
        remedy: "Correct the variable or unset it, and do the same where it was set: in a shell's profile, a job script or an image.",
        summary: "a variable has a value that the framework cannot use",
        test: "Run this, and see whether it names a variable",
        test_command: "cuready check --env",
        fix: "Correct the variable, or unset it",
        fix_command: None,
    }

    NetworkInterface {
        id: "network-interface",
        scope: Environment,
        meaning: "NCCL, Gloo or MPI has no network interface on which the ranks can reach each other.",
        symptoms: "A distributed program fails as it starts, even on one GPU, with \"no socket interface found\". `NCCL_SOCKET_IFNAME` has often been copied from another cluster's script. Or ranks on different machines cannot connect, because an interface such as `docker0` was chosen.",
        remedy: "Unset `NCCL_SOCKET_IFNAME`, or set it to an interface that `ip -brief address` lists as up. Gloo reads `GLOO_SOCKET_IFNAME`, and UCX `UCX_NET_DEVICES`.",
        summary: "the job has no network interface on which its ranks can reach each other",
        test: "Run this, and see whether NCCL_SOCKET_IFNAME names one of the interfaces that are up",
        test_command: "ip -brief address; echo $NCCL_SOCKET_IFNAME",
        fix: "Unset NCCL_SOCKET_IFNAME, or name an interface that is up",
        fix_command: None,
    }

    ShmTooSmall {
        id: "shm-too-small",
        scope: Environment,
        meaning: "`/dev/shm` is too small, or full, for the memory that a job's processes share.",
        symptoms: "NCCL cannot create a shared memory segment, or a worker of PyTorch's DataLoader dies of a bus error. Docker and Kubernetes give a container 64 MB unless they are asked for more.",
        remedy: "Start the container with `--shm-size=8g` or `--ipc=host`. In Kubernetes, mount an `emptyDir` with `medium: Memory` at `/dev/shm`. Outside a container, look there for files that dead jobs have left.",
        summary: "/dev/shm has too little room for the memory that the job's processes share",
        test: "Run this where the job runs; 64M is a container's default, and too little",
        test_command: "df -h /dev/shm",
        fix: "Enlarge /dev/shm: start the container with --shm-size=8g or --ipc=host, or in Kubernetes mount an emptyDir with medium: Memory there",
        fix_command: None,
    }

    MemlockLimit {
        id: "memlock-limit",
        scope: Environment,
        meaning: "The limit on locked memory is too low for InfiniBand or RoCE to register its buffers.",
        symptoms: "`ibv_reg_mr`, `ibv_create_cq` or `ibv_create_qp` fails with \"Cannot allocate memory\", or a library warns about `RLIMIT_MEMLOCK`.",
        remedy: "Run `ulimit -l unlimited` before the job, or start its container with `--ulimit memlock=-1`. If that is refused, set `memlock` to `unlimited` in `/etc/security/limits.conf`, and `LimitMEMLOCK=infinity` for the service that starts jobs, such as `slurmd`.",
        summary: "the limit on locked memory is too low for the network's buffers",
        test: "Run this where the job runs; it should print unlimited",
        test_command: "ulimit -l",
        fix: "Lift the limit before the job starts; for a container, use --ulimit memlock=-1",
        fix_command: Some("ulimit -l unlimited"),
    }

    PeerAccessBroken {
        id: "peer-access-broken",
        scope: Node,
        meaning: "Two GPUs of one machine cannot read and write each other's memory.",
        symptoms: "A call returns 217, or a job on several GPUs hangs in its first collective while each GPU works alone. Many GeForce cards have no peer access, and an IOMMU or PCIe's Access Control Services (ACS) can block it on the others.",
        remedy: "Set `NCCL_P2P_DISABLE=1`, which sends the data through the host's memory and is slower. On a machine that is not virtual, turn off ACS and the IOMMU in the firmware to get peer access back.",
        summary: "the GPUs cannot reach each other's memory directly",
        test: "Run this; each pair of GPUs should show OK. If the job runs with NCCL_P2P_DISABLE=1, this is the cause",
        test_command: "nvidia-smi topo -p2p r",
        fix: "Set NCCL_P2P_DISABLE=1, which sends the data through the host's memory; if that helps, look at the firmware's ACS and IOMMU settings",
        fix_command: None,
    }

    RdmaBroken {
        id: "rdma-broken",
        scope: Node,
        meaning: "The InfiniBand or RoCE network between the machines does not carry the job's data.",
        symptoms: "A port is down, a queue pair cannot be connected, a transfer completes with an error such as 12 (retries exceeded), or the adapter cannot register GPU memory.",
        remedy: "See that `ibstat` shows each port as `Active` on every machine, and try the link with `ib_write_bw`. `NCCL_IB_HCA` chooses the adapters, and on RoCE `NCCL_IB_GID_INDEX` chooses the address. `NCCL_IB_DISABLE=1` falls back to TCP, which is much slower.",
        summary: "the InfiniBand or RoCE network does not carry the job's data",
        test: "Run this on each machine; the ports that the job uses must be Active and LinkUp",
        test_command: "ibstat",
        fix: "Find the port that is not Active, and check its cable and switch; until then, leave it out with NCCL_IB_HCA",
        fix_command: Some("ibstat"),
    }

    ImexBroken {
        id: "imex-broken",
        scope: Node,
        meaning: "IMEX, the service that shares GPU memory between the machines of one NVLink domain, is not set up for this job.",
        symptoms: "On a rack such as GB200 NVL72, NCCL says that MNNVL is available but not working, or memory cannot be exported with a fabric handle. The service is down on some machine, or the job has no channel in `/dev/nvidia-caps-imex-channels`.",
        remedy: "Start `nvidia-imex` on every machine, with the same `/etc/nvidia-imex/nodes_config.cfg`, and give the job a channel. In Kubernetes, a ComputeDomain does both. `NCCL_MNNVL_ENABLE=0` does without NVLink between machines.",
        summary: "IMEX does not let this job share GPU memory between machines",
        test: "Run this; there must be a channel, and every machine must be READY",
        test_command: "ls /dev/nvidia-caps-imex-channels; nvidia-imex-ctl -N",
        fix: "Start nvidia-imex on every machine of the NVLink domain, and give the job a channel in /dev/nvidia-caps-imex-channels",
        fix_command: Some("sudo systemctl start nvidia-imex"),
    }

    NvlinkError {
        id: "nvlink-error",
        scope: Node,
        meaning: "An NVLink or an NVSwitch has had an error, or a link is down.",
        symptoms: "A call returns 220, or the kernel log has an SXid or one of the Xids 74, 137, 144 to 150 and 155. A fatal error ends the jobs that use the link, and later ones fail until a reset.",
        remedy: "Once their jobs have ended, reset the GPU, or after a fatal SXid all GPUs and NVSwitches; a restart of the machine does that too. If the same link fails again, have the board or the bridge reseated or replaced.",
        summary: "an NVLink or an NVSwitch has had an error",
        test: "Run this, and look for an SXid, or for Xid 74 or 144 to 150",
        test_command: KERNEL_LOG,
        fix: "Once their jobs have ended, reset the GPUs or restart the machine; if the same link fails again, have the hardware checked",
        fix_command: None,
    }

    GpuCount {
        id: "gpu-count",
        scope: Node,
        meaning: "The node has fewer working GPUs than it should.",
        symptoms: "Programs run on the others, and a job that asks for all of them fails. `cuready check --expect-gpus N` finds fewer than N, or Slurm reports a count of GPUs that is lower than configured.",
        remedy: "If the PCI bus lacks the card, power the machine off and on, and then check its seating and power. If the bus has it, the kernel log says why the driver does not.",
        summary: "the node has fewer GPUs than it should",
        test: "Run this, and count the GPUs",
        test_command: "nvidia-smi -L",
        fix: "Once the jobs have ended, power the machine off and on; if the card stays away, check its seating and power",
        fix_command: None,
    }

    GpuThrottled {
        id: "gpu-throttled",
        scope: Node,
        meaning: "A GPU has cut its clocks to protect itself, because it is too hot or its power supply has asked it to.",
        symptoms: "Programs run, but at half their speed or less. `nvidia-smi -q` shows `HW Slowdown`, `HW Thermal Slowdown` or `HW Power Brake Slowdown` as `Active`, or a test of `dcgmi diag` fails for heat or clocks.",
        remedy: "For heat, check the fans, the air flow and the heat sink. For the power brake, check the power supplies and their cables. `SW Power Cap` is normal under load.",
        summary: "a GPU has cut its clocks, because of heat or power",
        test: "Run this under load, and look for a slowdown that is Active",
        test_command: "nvidia-smi -q -d PERFORMANCE,TEMPERATURE",
        fix: "Check the GPU's cooling and, if the power brake is active, the machine's power supplies and their cables",
        fix_command: None,
    }

    PcieDegraded {
        id: "pcie-degraded",
        scope: Node,
        meaning: "A GPU's PCIe link is narrower or slower than it should be.",
        symptoms: "Programs run, but copies to and from one GPU take twice as long or more, and every rank of a job waits for that one. A lower generation while the GPU is idle is normal.",
        remedy: "Power the machine off, and reseat the card, its riser and its cables. See that the firmware does not limit the slot's speed or share its lanes.",
        summary: "a GPU's PCIe link is narrower or slower than it should be",
        test: "Run this under load, and compare the current generation and width with the maximum",
        test_command: "nvidia-smi --query-gpu=pci.bus_id,pcie.link.gen.current,pcie.link.gen.max,pcie.link.width.current,pcie.link.width.max --format=csv",
        fix: "Power the machine off, and reseat the card and its riser; also see that the firmware does not limit the slot",
        fix_command: None,
    }

    WrongResults {
        id: "wrong-results",
        scope: Node,
        meaning: "A GPU returns wrong data or wrong results, and reports no error.",
        symptoms: "A loss turns to NaN or drifts on one machine only, or a program's results change from run to run. `cuready check --deep`, gpu-burn or `dcgmi diag` finds values that differ from the known ones.",
        remedy: "Keep jobs off the GPU, and distrust what it has computed. Undo any overclocking, check its cooling and reset it. If `cuready check --deep` still fails, have the card replaced.",
        summary: "a GPU returns wrong data or wrong results",
        test: "Run this while no job uses the GPU; it names the memory or the multiprocessor that is wrong",
        test_command: "cuready check --deep",
        fix: "Keep jobs off this GPU, and distrust what it has computed",
        fix_command: None,
    }

    Unknown {
        id: "unknown",
        scope: Environment,
        meaning: "None of the other causes. The evidence gives the failing call and its code, or what could not be judged.",
        symptoms: "A call failed in a way that no rule explains, or a package compiles its kernels with a compiler that cannot be seen.",
        remedy: "See whether `nvidia-smi` works, and read the kernel log. `cuready snapshot` saves the facts for a bug report.",
        summary: "something else went wrong",
        test: "Run this to see whether CUDA works on the machine at all",
        test_command: "cuready",
        fix: "Turn on the driver's own log, to learn which call failed and why",
        fix_command: Some("cuready run -- PROGRAM"),
    }
}
