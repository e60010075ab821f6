//! `conda:NAME`, against a channel on loopback. The solver is the real micromamba, or a script.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use cuready_fixtures::{bz2, library, tar, zip, zst};
use serde_json::{Value, json};

use crate::common::has_or_skips;
use crate::fake_host::FakeHost;
use crate::mock_index::{MockIndex, sha256};
use crate::{Run, cuready, run, text};

struct Channel {
    server: MockIndex,
    records: Vec<Value>,
}

/// `CUREADY_CONDA_SOLVER` runs these tests with another program, such as conda itself.
fn solver() -> Option<PathBuf> {
    let on_path = || {
        let folders = std::env::split_paths(&std::env::var_os("PATH")?).collect::<Vec<_>>();
        folders.iter().map(|folder| folder.join("micromamba")).find(|file| file.is_file())
    };
    let solver = std::env::var_os("CUREADY_CONDA_SOLVER").map(PathBuf::from).or_else(on_path);
    has_or_skips(solver.is_some(), "micromamba").then_some(solver?)
}

impl Channel {
    /// A few projects, split as conda-forge splits them.
    fn new() -> Self {
        let mut channel = Self { server: MockIndex::new(), records: Vec::new() };
        for (file, depends, targets) in [
            ("linux-64/kit-1.0-cpu_0.conda", "__glibc", ""),
            ("linux-64/kit-1.1-cuda118_0.tar.bz2", "__glibc,__cuda >=11", "35 60 70"),
            ("linux-64/kit-2.0-cuda130_0.conda", "__glibc,__cuda >=13,libcublas", "75 90"),
            ("linux-aarch64/kit-2.0-cuda130_arm.conda", "__cuda >=13", "87"),
            ("linux-64/libcublas-13.0-0.conda", "__glibc", "90"),
            ("noarch/pip-25.0-0.conda", "", ""),
            ("linux-64/python-3.11.0-0.conda", "", ""),
            ("linux-64/python-3.12.0-0.conda", "", ""),
            ("linux-64/plugin-1.0-py311.conda", "python 3.11.*", "80"),
            ("linux-64/plugin-1.0-py312.conda", "python 3.12.*", "80"),
            ("linux-64/pytorch-gpu-2.9.1-cuda130.conda", "pytorch 2.9.1 cuda130", ""),
            ("linux-64/pytorch-2.9.1-cuda130.conda", "__glibc,libtorch 2.9.1 cuda130", ""),
            ("linux-64/libtorch-2.9.1-cuda130.conda", "__glibc,libcublas", "75 90"),
            ("noarch/trainer-1.0-0.conda", "pytorch", ""),
        ] {
            channel.publish(file, depends, targets);
        }
        channel
    }

    fn publish(&mut self, path: &str, depends: &str, targets: &str) {
        let (subdir, file) = path.split_once('/').unwrap();
        let stem = file.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
        let [build, version, name] = stem.rsplitn(3, '-').collect::<Vec<_>>()[..] else { panic!() };
        let code = if targets.is_empty() { b"text".to_vec() } else { library(&[(1, targets)]) };
        let content = tar(&[(&format!("lib/lib{}.so", name.trim_start_matches("lib")), &code)]);
        let bytes = match file.ends_with(".conda") {
            true => zip(&[(&format!("pkg-{stem}.tar.zst"), &zst(&content))], false),
            false => bz2(&content),
        };
        let depends: Vec<_> = depends.split_terminator(',').collect();
        self.records.push(json!({
            "name": name, "version": version, "build": build, "build_number": 0, "depends": depends,
            "subdir": subdir, "fn": file, "size": bytes.len(), "sha256": sha256(&bytes),
        }));
        let mut state = self.server.state();
        state.files.insert(format!("/files/{path}"), ("application/octet-stream", bytes));
        for subdir in ["linux-64", "linux-aarch64", "noarch"] {
            let mut list =
                json!({"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}});
            for record in self.records.iter().filter(|record| record["subdir"] == subdir) {
                let file = text(&record["fn"]);
                let section = if file.ends_with(".conda") { "packages.conda" } else { "packages" };
                list[section][file] = record.clone();
            }
            let page = ("application/json", list.to_string().into());
            state.files.insert(format!("/files/{subdir}/repodata.json"), page);
        }
    }

    /// `$HOST` in the arguments is this server. No other channel is configured.
    fn command(&self, args: &str) -> Command {
        let (home, host) = (self.server.home.0.path(), &self.server.host);
        let settings = format!("channels: ['http://{host}/files']\nsubdir: linux-64\n");
        std::fs::write(home.join(".condarc"), settings).unwrap();
        let mut command = cuready(args.replace("$HOST", host).split(' '));
        command.current_dir(home).env_clear().env("HOME", home).env("PIP_CONFIG_FILE", "/dev/null");
        command.env("CONDARC", home.join(".condarc")).env("CONDA_PKGS_DIRS", home.join("pkgs"));
        command
    }

    fn downloads(&self) -> usize {
        let is_package = |head: &&String| head.contains(".conda ") || head.contains(".tar.bz2 ");
        self.server.state().requests.iter().filter(is_package).count()
    }
}

/// The chosen file, and then each package that has GPU code.
fn chosen(scan: &Run) -> String {
    let report = scan.json();
    let target = &report["targets"][0];
    let file = target["release"]["wheel"].as_str().unwrap_or_else(|| panic!("{report:#}"));
    let files = report["files"].as_array().unwrap().iter();
    let packages: Vec<_> = files.map(|file| text(&file["package"])).collect();
    format!("{file}: {}", packages.join(", "))
}

#[test]
fn the_build_is_chosen_for_the_driver_the_system_and_the_python() {
    let (Some(solver), channel) = (solver(), Channel::new()) else { return };
    for (args, expected) in [
        ("conda:kit", "kit-2.0-cuda130_0.conda: kit"),
        ("conda:kit --driver 550", "kit-1.1-cuda118_0.tar.bz2: kit"),
        // The last driver for Kepler has CUDA 11.4.
        ("conda:kit --gpu sm_35", "kit-1.1-cuda118_0.tar.bz2: kit"),
        ("conda:kit=1.*=cpu*", "kit-1.0-cpu_0.conda: "),
        ("conda:http://$HOST/files::kit<2", "kit-1.1-cuda118_0.tar.bz2: kit"),
        ("conda:kit --platform aarch64", "kit-2.0-cuda130_arm.conda: kit"),
        ("conda:plugin --python 3.11", "plugin-1.0-py311.conda: plugin"),
        ("conda:kit --with-deps", "kit-2.0-cuda130_0.conda: kit, libcublas"),
    ] {
        let scan = run(channel.command(&format!("scan --json {args}")).env("MAMBA_EXE", &solver));
        assert_eq!(chosen(&scan), expected, "{args}");
    }
    assert_eq!(channel.downloads(), 6, "each file is fetched once, and then its scan is cached");
}

#[test]
fn a_framework_that_is_split_is_judged_as_one() {
    let (Some(solver), channel) = (solver(), Channel::new()) else { return };
    let scan = |args| run(channel.command(args).env("MAMBA_EXE", &solver));
    let fits = scan("scan conda:pytorch-gpu --gpu H100 --json");
    assert_eq!(chosen(&fits), "pytorch-gpu-2.9.1-cuda130.conda: torch");
    assert_eq!((fits.status, fits.findings()), (0, vec![]));

    let fails = scan("scan conda:trainer --gpu P100");
    assert_eq!(fails.status, 1);
    for words in
        ["conda:trainer is trainer-1.0-0.conda", "libtorch.so has no code", "conda install"]
    {
        assert!(fails.stdout.contains(words), "{words}: {}", fails.stdout);
    }
}

#[test]
fn a_missing_package_and_a_wrong_hash_are_errors_without_credentials() {
    let (Some(solver), channel) = (solver(), Channel::new()) else { return };
    let path = "/files/linux-64/kit-2.0-cuda130_0.conda";
    channel.server.state().files.get_mut(path).unwrap().1.push(0);
    for (spec, words) in [("kit=9", "Could not solve"), ("kit", "its sha256 hash is")] {
        let args = format!("scan --verbose conda:http://bob:secret@$HOST/files::{spec}");
        let scan = run(channel.command(&args).env("MAMBA_EXE", &solver));
        // conda words it differently.
        let said = (scan.stdout + &scan.stderr).replace("are not available", "Could not solve");
        assert!(scan.status == 2 && said.contains(words) && !said.contains("secret"), "{said}");
    }
}

#[test]
fn without_a_working_solver_the_error_says_so() {
    let channel = Channel::new();
    let script = "#!/bin/sh\necho \"no CUDA $CONDA_OVERRIDE_CUDA\" >&2; exit 3";
    channel.server.home.shell(&format!("cat >conda <<'END'\n{script}\nEND\nchmod +x conda"));
    let home = channel.server.home.0.path();
    let error = |args: &str, path: &std::path::Path| {
        let scan = run(channel.command(args).env("PATH", path));
        assert_eq!(scan.status, 2);
        scan.stderr
    };
    assert!(error("scan conda:kit", &home.join("none")).contains("name it in MAMBA_EXE"));
    assert!(error("scan conda:kit --driver 550", home).contains("conda failed: no CUDA 12.4"));
    for spec in ["", "--help", "=1"] {
        assert!(error(&format!("scan conda:{spec}"), home).contains("expected a package's name"));
    }
    assert!(error("scan conda:kit-1-0.conda", home).contains("without conda:"));
}

#[test]
fn a_package_in_condas_cache_is_described_by_its_record_there() {
    let channel = Channel::new();
    let (home, file) = (&channel.server.home, "kit-2.0-cuda130_0.conda");
    let mut record = channel.records.iter().find(|record| record["fn"] == file).unwrap().clone();
    record["url"] = format!("http://{}/files/linux-64/{file}", channel.server.host).into();
    let link = json!({"name": "kit", "dist_name": "kit-2.0-cuda130_0"});
    let created = json!({"success": true, "actions": {"LINK": [link]}});
    let info = json!({"pkgs_dirs": ["elsewhere", "pkgs"]});
    let script = format!("#!/bin/sh\n[ $1 = info ] && echo '{info}' || echo '{created}'");
    home.shell(&format!("cat >conda <<'END'\n{script}\nEND\nchmod +x conda"));
    let scan = || run(channel.command("scan conda:kit --json").env("CONDA_EXE", "./conda"));
    assert!(scan().stdout.contains("in its package cache without a record"));

    let path = "pkgs/kit-2.0-cuda130_0/info/repodata_record.json";
    cuready_fixtures::write_tree(home.0.path(), [(path, record.to_string())]);
    assert_eq!(chosen(&scan()), format!("{file}: kit"));
}

#[test]
fn check_asks_for_the_driver_of_the_host_or_of_the_snapshot() {
    let host = FakeHost::healthy();
    host.put("conda", "#!/bin/sh\necho \"asked for $CONDA_OVERRIDE_CUDA\" >&2");
    std::fs::set_permissions(host.path("conda"), Permissions::from_mode(0o755)).unwrap();
    let live = host.run("CONDA_EXE=./conda FAKE_CUDA=12020 check conda:kit");
    assert!(live.stderr.contains("asked for 12.2"), "{}", live.stderr);
    host.run("FAKE_CUDA=11080 snapshot -o saved.json");
    let saved = host.run("CONDA_EXE=./conda check conda:kit --from saved.json");
    assert!(saved.stderr.contains("asked for 11.8"), "{}", saved.stderr);
}
