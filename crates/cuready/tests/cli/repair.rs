//! What `repair` changes, what it refuses, and when it is suggested.

use cuready_fixtures::{Elf, Entry, container, cubin, fatbin, group, library, ptx, tar, wheel};

use crate::common::has_or_skips;
use crate::fake_host::FakeHost;
use crate::{Run, Scratch, cuready, run, text};

/// A module whose kernel `k` has this body.
pub fn module(target: &str, isa: &str, body: &str) -> String {
    format!(
        ".version {isa}\n.target sm_{target}\n.address_size 64\n.extern .shared .b8 dynamic[];\n\
         .visible .entry k()\n{{\n.reg .b32 r;\n.reg .b64 d;\n{body}\nret;\n}}\n"
    )
}

/// Repairs the file `f` into `out`, and checks all that holds of any repair. Gives the changes.
pub fn repaired(scratch: &Scratch, machine: &str, assembler: &str) -> (Vec<String>, Run) {
    let (before, options) = (scratch.read("f"), format!("--gpu {machine} --assembler {assembler}"));
    let plan = scratch.run(&format!("repair f -o out --dry-run --json {options}"));
    assert!(!scratch.0.path().join("out").exists());
    let repair = scratch.run(&format!("repair f -o out --json {options}"));
    assert_eq!(repair.status, 0, "{options}: {}{}", repair.stdout, repair.stderr);
    let changes = repair.json()["repair"]["changes"].clone();
    assert_eq!(plan.json()["repair"]["changes"], changes);

    let scan = scratch.run(&format!("scan out --json --gpu {machine}"));
    let verdict = scan.json()["verdicts"].as_object().unwrap().values().next().cloned();
    assert_eq!((scan.status, verdict), (0, Some(repair.json()["repair"]["after"].clone())));
    assert_eq!(scratch.run(&format!("repair out -o twice {options}")).status, 0);
    assert!(scratch.read("twice") == scratch.read("out") && scratch.read("f") == before);
    let describe = |it: &serde_json::Value| {
        let to = it["to"].as_str().unwrap_or("nothing");
        format!("{} {} > {to}", text(&it["action"]), text(&it["from"]))
    };
    (changes.as_array().unwrap().iter().map(describe).collect(), repair)
}

fn changes(file: impl AsRef<[u8]>, machine: &str) -> Vec<String> {
    repaired(&Scratch::of([("f", file)]), machine, "none").0
}

/// What a refusal says. It writes nothing, and no scan suggests it.
fn refusal(file: impl AsRef<[u8]>, machine: &str, assembler: &str) -> String {
    let scratch = Scratch::of([("f", file)]);
    let refusal = scratch.run(&format!("repair f -o out --gpu {machine} --assembler {assembler}"));
    assert_eq!(refusal.status, 1, "{}{}", refusal.stdout, refusal.stderr);
    assert_eq!(scratch.shell("ls -A"), "f");
    assert!(!scratch.run(&format!("scan f --gpu {machine}")).stdout.contains("cuready repair"));
    refusal.stdout
}

fn ptxas(variable: &str) -> Option<String> {
    let path = std::env::var(variable).ok();
    has_or_skips(path.is_some(), variable).then_some(path).flatten()
}

#[test]
fn only_the_header_of_ptx_changes() {
    let scratch = Scratch::of([("f", module("120", "8.7", "// .target sm_120"))]);
    let (changes, repair) = repaired(&scratch, "sm_80 --driver 535", "none");
    assert_eq!(changes, ["retarget compute_120 (PTX ISA 8.7) > compute_80 (PTX ISA 8.2)"]);
    assert_eq!(scratch.read("out"), module("80", "8.2", "// .target sm_120").as_bytes());
    assert_eq!(repair.findings(), ["warning invalid-ptx", "note kernel-fault"]);
    assert_eq!(repair.json()["repair"]["verified"], false);
    let shown = scratch.run("repair f --dry-run --gpu sm_80 --assembler none").stdout;
    assert!(shown.ends_with("dry run; the copy would be: jit, unverified\n"), "{shown}");
}

#[test]
fn keplers_ptx_is_lowered_unless_it_needs_sm_35() {
    let real = ["CUREADY_OLD_PTXAS", "CUREADY_PTXAS"].map(ptxas);
    for assembler in real.iter().flatten().map(String::as_str).chain(["none"]) {
        let scratch = Scratch::of([("f", module("35", "4.3", "ld.global.b32 r, [d];"))]);
        let (changes, repair) = repaired(&scratch, "gtx680", assembler);
        assert_eq!(changes, ["retarget compute_35 (PTX ISA 4.3) > compute_30 (PTX ISA 4.3)"]);
        assert_eq!(repair.json()["repair"]["verified"], assembler != "none");

        let said = refusal(module("35", "4.3", "ld.global.nc.b32 r, [d];"), "gtx680", assembler);
        assert!(said.contains("kernel k uses `ld.global.nc.b32 r, [d];`"), "{said}");
        assert_eq!(said.contains("ptxas 1"), assembler != "none", "{said}");
    }
}

#[test]
fn an_isa_that_is_too_new_is_compiled_ahead_or_else_lowered() {
    let file = container(&[Entry::ptx("80", "8.8").lz4().bytes()]);
    let lowered = "lower-isa compute_80 (PTX ISA 8.8) > compute_80 (PTX ISA 8.2)";
    assert_eq!(changes(&file, "sm_86 --driver 535"), [lowered]);
    let Some(ptxas) = ptxas("CUREADY_PTXAS") else { return };
    let with = |machine| repaired(&Scratch::of([("f", &file)]), machine, &ptxas).0;
    assert_eq!(with("sm_86 --driver 535"), ["compile compute_80 (PTX ISA 8.8) > sm_86"]);
    // CUDA 12's machine code is too new for this driver.
    assert_eq!(with("sm_86 --driver 470"), [lowered.replace("8.2", "7.4")]);
}

#[test]
fn what_an_old_driver_cannot_unpack_is_stored_anew() {
    let entry = Entry::sass("80", 120, 4000);
    let scratch = Scratch::of([("f", container(&[entry.clone().zstd().bytes()]))]);
    let (changed, repair) = repaired(&scratch, "a100 --driver 535", "none");
    assert_eq!(changed, ["reencode zstd > LZ4"]);
    assert_eq!(scratch.read("out"), container(&[entry.clone().lz4().bytes()]));
    assert!(repair.findings().is_empty() && repair.json()["repair"]["verified"] == true);
    let grouped = container(&[group(&[entry, Entry::sass("90", 120, 64)])]);
    assert_eq!(changes(grouped, "a100 --driver 580"), ["reencode a group > zstd"]);
}

#[test]
fn code_that_fits_stays_byte_for_byte() {
    let (fitting, other) = (fatbin("80 p80 120"), Entry::sass("120", 128, 64).zstd().bytes());
    let misfit = container(&[other.clone(), Entry::ptx("120", "8.7").bytes()]);
    let scratch = Scratch::of([("f", [&fitting[..], &misfit, &fitting].concat())]);
    assert_eq!(repaired(&scratch, "a100", "none").0.len(), 1);
    let out = scratch.read("out");
    assert!(out.starts_with(&fitting) && out.ends_with(&fitting));
    assert!(out[fitting.len() + 16..].starts_with(&other));

    let healthy = Scratch::of([("f", library(&[(3, "80 p80")]))]);
    assert!(repaired(&healthy, "h100", "none").0.is_empty());
    assert_eq!(healthy.read("out"), healthy.read("f"));
}

#[test]
fn the_nearest_ptx_that_assembles_is_taken() {
    let needy = Entry::ptx("90", "8.0").holding(module("90", "8.0", "griddepcontrol.wait;"));
    let file = container(&[needy.bytes(), Entry::ptx("120", "8.7").bytes()]);
    assert_eq!(
        changes(file, "a100"),
        ["retarget compute_120 (PTX ISA 8.7) > compute_80 (PTX ISA 8.7)"]
    );
}

#[test]
fn what_cannot_be_repaired_is_refused_with_the_reason() {
    let thrust = module("100", "8.7", "").replace(" k()", " _ZN3cub6Reduce()")
        + ".visible .entry _ZN3cub11EmptyKernelIvEEvv() { ret; }";
    let new_runtime = Elf::new().imports(&["libcudart.so.13"]).kernels(&[(1, "p90@9.0")]).build();
    let inlined = module("35", "7.2", ".loc 1 2 3, function_name $f, inlined_at 1 4 5");
    let cases: [(Vec<u8>, _, _); 10] = [
        (inlined.into(), "k80 --driver 440", "it needs PTX ISA 7.0"),
        (library(&[(2, "90")]), "a100", "machine code without PTX cannot be translated"),
        (cubin("90", 120, 64), "a100", "has only sm_90, and no PTX"),
        (library(&[(1, "p90@8.0"), (1, "90")]), "a100", "has only sm_90, and no PTX"),
        (module("120", "8.7", "add.f32x2 d, d, d;").into(), "h100", "kernel k uses `add.f32x2"),
        (module("90a", "8.0", "wgmma.fence.sync.aligned;").into(), "b200", "k uses `wgmma.fence"),
        (module("80", "7.6", "bmsk.wrap.b32 r,r,r;").into(), "a100 --driver 470", "PTX ISA 7.6"),
        (thrust.into(), "h100", "kernels of CUB or Thrust that were tuned for sm_100"),
        (new_runtime, "h100 --driver 535", "that is host code"),
        (tar(&[("k.ptx", &ptx("90", "8.0"))]), "a100", "only zips are written again"),
    ];
    for (file, machine, reason) in cases {
        let said = refusal(file, machine, "none");
        assert!(said.contains(reason), "{reason}: {said}");
    }
    assert!(refusal("text", "a100", "none").contains("holds no GPU code"));
    assert!(refusal(ptx("120", "8.7"), "h100 --driver 470", "none").contains("driver-too-old"));
}

#[test]
fn choices_made_for_the_higher_target_are_warned_of() {
    let warning = |target, body, gpu| {
        let scratch = Scratch::of([("f", module(target, "7.8", body))]);
        let report = repaired(&scratch, gpu, "none").1.json();
        let findings = report["findings"].as_array().unwrap().iter();
        let hazards =
            findings.filter(|it| it["cause"] == "kernel-fault" && it["severity"] != "note");
        hazards.map(|it| text(&it["summary"]).to_owned()).collect::<Vec<_>>().join("; ")
    };
    let shared = "mov.u32 r, dynamic;";
    assert_eq!(warning("90", shared, "a100"), "f may ask for more shared memory than sm_80 has");
    assert_eq!(warning("86", shared, "a100"), "");
    assert_eq!(warning("90", "trap;", "a100"), "f has a kernel that only stops");
    assert_eq!(warning("70", "", "p100"), "f may hang on sm_60");

    let file = Elf::new().imports(&["libcudart.so.13"]).kernels(&[(1, "p75@9.0")]).build();
    let says = |gpu| repaired(&Scratch::of([("f", &file)]), gpu, "none").1.stdout;
    assert!(says("v100").contains("the host code of f may refuse sm_70"));
    assert!(!says("a100").contains("host code of"));
}

#[test]
fn the_suggested_command_works_as_it_is() {
    let name = "it's a kit-1.0-py3-none-any.whl";
    let scratch = Scratch::of([(name, wheel("kit", &[("kit/k.so", &library(&[(2, "p90@8.0")]))]))]);
    let in_folder = |args: &[&str]| run(cuready(args).current_dir(scratch.0.path()));
    let report = in_folder(&["scan", name, "--json", "--gpu", "a100", "--driver", "535"]).json();
    let fix = report["findings"][0]["fixes"].as_array().unwrap().last().unwrap();
    let program = cuready([""; 0]).get_program().to_str().unwrap().to_owned();
    scratch.shell(&text(&fix["command"]).replacen("cuready", &format!("'{program}'"), 1));
    assert_eq!(in_folder(&["scan", "repaired", "--gpu", "a100", "--driver", "535"]).status, 0);
}

#[test]
fn the_gpu_and_the_driver_are_this_machines_by_default() {
    let host = FakeHost::healthy();
    host.put("f", ptx("120", "9.2"));
    assert!(host.run("check f").stdout.contains("\n  cuready repair f -o repaired/\n"));
    let repair = |host: &FakeHost| {
        run(&mut host.within(cuready("repair f -o out --json --assembler none".split(' '))))
    };
    assert_eq!(repair(&host).json()["repair"]["driver"], 580);
    assert_eq!(std::fs::read(host.path("out")).unwrap(), ptx("90", "9.0"));
    for (step, why) in [("env FAKE_GPUS=80,90", "sm_80"), ("no-module", "no GPU answers")] {
        let host = FakeHost::after(step);
        host.put("f", ptx("120", "9.2"));
        let unsure = repair(&host);
        assert!(unsure.status == 2 && unsure.stderr.contains(why), "{}", unsure.stderr);
    }
}

#[test]
fn bad_paths_and_damage_end_in_an_error_and_change_nothing() {
    let whole = library(&[(2, "p90@8.0")]);
    let mut garbled = container(&[Entry::ptx("90", "8.0").zstd().bytes()]);
    garbled[88..120].fill(0xff);
    let files =
        [("f", &whole[..]), ("cut", &whole[..300]), ("garbled", &garbled), ("old", b"kept")];
    let scratch = Scratch::of(files);
    scratch.shell("ln -s f link; ln f hard; mkfifo pipe");
    let cases = [
        ("f -o f", "f: that is the input"),
        ("f -o link", "link: that is the input"),
        ("f -o hard", "hard: that is the input"),
        ("f -o .", "that is the input"),
        ("f -o pipe", "pipe: it exists, and is not a regular file"),
        ("f -o missing/out", "missing/out: its folder does not exist"),
        ("f -o old --assembler ./f", "is not ptxas"),
        ("f", "--output"),
        ("missing -o old", "missing: No such file"),
        ("pipe -o old", "pipe: not a regular file"),
        (". -o old", "not a regular file"),
        ("cut -o old", "cut"),
        ("garbled -o old", "garbled"),
        ("pypi:kit -o old", "download it first"),
    ];
    for (args, why) in cases {
        let failure = scratch.run(&format!("repair {args} --gpu a100"));
        assert!(failure.status == 2 && failure.stderr.contains(why), "{args}: {}", failure.stderr);
    }
    assert!(scratch.read("f") == whole && scratch.read("old") == b"kept");
    assert_eq!(scratch.shell("ls -A | wc -l"), "7");
}

#[test]
fn a_write_that_fails_halfway_leaves_the_old_output() {
    let large = Elf::new().kernels(&[(1, "p90@8.0")]).data(".data", vec![1; 1 << 20]).build();
    let scratch = Scratch::of([("f", &large[..]), ("out", b"kept")]);
    let program = cuready([""; 0]).get_program().to_str().unwrap().to_owned();
    let repair = format!("ulimit -f 100; '{program}' repair f -o out --gpu a100 --assembler none");
    let said = scratch.shell(&format!("(trap '' XFSZ; {repair}) 2>&1 || echo $?"));
    assert!(said.contains("out: cannot be written") && said.ends_with('2'), "{said}");
    assert_eq!(scratch.shell(&format!("({repair}) || ls -A")), "f\nout");
    assert_eq!(scratch.read("out"), b"kept");
}
