//! Builds images and programs with nvcc, and compares each predicted verdict with what the driver
//! does: `native` runs with the JIT switched off, `jit` only with it on, and `fails` in neither.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use crate::common::{cuready, run, text};
use crate::{require, share_gpu, works};

pub const MODES: [&str; 5] = ["none", "speed", "balance", "size", "default"];

pub fn sass(target: &str) -> String {
    format!("-gencode arch=compute_{target},code=sm_{target}")
}

pub fn ptx(target: &str) -> String {
    format!("-gencode arch=compute_{target},code=compute_{target}")
}

/// Each image's file name, and the shell command that builds it as `$OUT`.
fn images(own: &str, other: &str, all: &[&str]) -> Vec<(String, String)> {
    let mut builds = Vec::new();
    let mut nvcc = |name: String, flags: String| {
        builds.push((name, format!("nvcc {flags} kernel.cu -o $OUT")))
    };
    let suffixed = all.iter().flat_map(|target| {
        let number: u32 = target.parse().unwrap();
        [("", 0), ("a", 90), ("f", 100)]
            .into_iter()
            .filter(move |(_, from)| number >= *from)
            .map(move |(suffix, _)| format!("{target}{suffix}"))
    });
    for target in suffixed {
        nvcc(format!("sm_{target}.fatbin"), format!("-fatbin {}", sass(&target)));
        nvcc(format!("compute_{target}.fatbin"), format!("-fatbin {}", ptx(&target)));
        if [own, other, all[0]].contains(&target.trim_end_matches(['a', 'f'])) {
            nvcc(format!("sm_{target}.cubin"), format!("-cubin -arch=sm_{target}"));
            nvcc(format!("compute_{target}.ptx"), format!("-ptx -arch=compute_{target}"));
        }
    }
    for mode in MODES {
        let flags = format!(
            "-fatbin --compress-mode={mode} {}",
            if mode == "none" { "" } else { "-Xfatbin -compress-all" }
        );
        nvcc(format!("{mode}-own.fatbin"), format!("{flags} {} {}", sass(own), sass(other)));
        nvcc(format!("{mode}-ptx.fatbin"), format!("{flags} {} {}", ptx(all[0]), sass(other)));
        nvcc(format!("{mode}-other.fatbin"), format!("{flags} {}", sass(other)));
    }
    let lto = format!("-fatbin -rdc=true -gencode arch=compute_{own},code=lto_{own}");
    nvcc("lto.fatbin".into(), lto);
    nvcc("all.fatbin".into(), "-fatbin -arch=all-major".into());

    // No toolkit writes an ISA newer than its own, so the directive is rewritten.
    let too_new = |target: &str| {
        format!(
            "nvcc -ptx -arch=compute_{target} kernel.cu -o $OUT.in && sed -E 's/^\\.version ([0-9]+)\\..*/.version \\1.9/' $OUT.in > $OUT.ptx"
        )
    };
    let pack = |target: &str| {
        format!("fatbinary -64 --create=$OUT --image3=kind=ptx,sm={target},file=$OUT.ptx")
    };
    let beside = |kind: &str, form: &str, target: &str, new: &str| {
        let older = format!("nvcc -{form} -arch=sm_{target} kernel.cu -o $OUT.{form}2");
        format!(
            "{} && {older} && {} --image3=kind={kind},sm={target},file=$OUT.{form}2",
            too_new(new),
            pack(new)
        )
    };
    builds.push(("too-new.ptx".into(), format!("{} && mv $OUT.ptx $OUT", too_new(own))));
    builds.push(("too-new.fatbin".into(), format!("{} && {}", too_new(own), pack(own))));
    builds.push(("too-new-beside-sass.fatbin".into(), beside("elf", "cubin", own, own)));
    builds.push(("too-new-above-ptx.fatbin".into(), beside("ptx", "ptx", all[0], own)));
    builds.push(("too-new-below-ptx.fatbin".into(), beside("ptx", "ptx", own, all[0])));
    builds
}

/// Programs of two translation units, each with its own flags.
fn programs(own: &str, other: &str, oldest: &str) -> Vec<(String, String)> {
    let both = format!("{} {}", sass(own), sass(other));
    let (rdc, lto) =
        (|flags: String| format!("-rdc=true {flags}"), format!("-dlto -arch=sm_{own}"));
    let same = [
        ("own", sass(own)),
        ("other", sass(other)),
        ("ptx", ptx(oldest)),
        ("both-zstd", format!("{both} --compress-mode=size")),
        ("rdc", rdc(sass(own))),
        ("rdc-other", rdc(sass(other))),
        ("rdc-ptx", rdc(format!("{} {}", sass(oldest), ptx(oldest)))),
        ("lto", lto),
    ];
    let mixed = [
        ("own-and-other", sass(own), sass(other)),
        ("own-and-ptx", sass(own), ptx(oldest)),
        ("rdc-half-ptx", rdc(format!("{} {}", sass(oldest), ptx(oldest))), rdc(sass(oldest))),
    ];
    let build = |(name, first, second): (&str, String, String)| {
        let units = format!(
            "nvcc -c {first} kernel.cu -o $OUT.1.o && nvcc -c -DNAME=second {second} kernel.cu -o $OUT.2.o"
        );
        (
            format!("{name}.program"),
            format!("{units} && nvcc {first} program.c $OUT.1.o $OUT.2.o -o $OUT"),
        )
    };
    same.into_iter()
        .map(|(name, flags)| (name, flags.clone(), flags))
        .chain(mixed)
        .map(build)
        .collect()
}

pub fn build_all(folder: &Path, builds: &[(String, String)]) {
    let queue = Mutex::new(builds.iter());
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some((name, script)) = next() {
                    let build = run(Command::new("sh")
                        .args(["-c", script])
                        .env("OUT", name)
                        .current_dir(folder));
                    assert_eq!(build.status, 0, "{script}: {}", build.stderr);
                }
            });
        }
    });
}

/// What the program prints with the JIT on, and with it off.
fn with_and_without_jit(folder: &Path, program: &str, args: &[String]) -> [Vec<String>; 2] {
    ["0", "1"].map(|disabled| {
        let mut command = Command::new(folder.join(program));
        command
            .args(args)
            .current_dir(folder)
            .env("CUDA_DISABLE_PTX_JIT", disabled)
            .env("CUDA_CACHE_DISABLE", "1");
        let output = run(&mut command);
        assert_eq!(output.status, 0, "{program}: {}", output.stderr);
        output.stdout.lines().map(str::to_owned).collect()
    })
}

#[test]
fn every_predicted_verdict_is_what_the_driver_does() {
    let Some(_gpu) = share_gpu() else { return };
    if !require(works("nvcc", &["--version"]), "nvcc 12.9 or newer") {
        return;
    }
    let gpu = text(&run(&mut cuready(["--json"])).json()["host"]["gpus"][0]["target"]).to_owned();
    let own = gpu.trim_start_matches("sm_");
    let listed = run(Command::new("nvcc").arg("--list-gpu-code")).stdout;
    let mut all: Vec<_> =
        listed.split_whitespace().map(|code| code.trim_start_matches("sm_")).collect();
    all.sort_by_key(|target| target.parse::<u32>().unwrap());
    let other = if own.starts_with("12") { "100" } else { "120" };

    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let sources = [
        ("kernel.cu", include_str!("kernel.cu")),
        ("program.c", include_str!("program.c")),
        ("oracle.c", include_str!("oracle.c")),
    ];
    cuready_fixtures::write_tree(folder, sources);
    let (images, programs) = (images(own, other, &all), programs(own, other, all[0]));
    let oracle = ("oracle".to_owned(), "cc -std=gnu11 oracle.c -ldl -o $OUT".to_owned());
    build_all(folder, &[&programs[..], &images, &[oracle]].concat());

    // Images of this kernel from other toolkits can be added through a folder.
    let extra = std::env::var_os("CUREADY_EXTRA_IMAGES")
        .into_iter()
        .flat_map(|extra| fs::read_dir(extra).unwrap());
    let extra = extra
        .map(|entry| entry.unwrap().path().canonicalize().unwrap().to_string_lossy().into_owned());
    let mut names: Vec<_> = images.into_iter().map(|(name, _)| name).chain(extra).collect();
    let [with, without] = with_and_without_jit(folder, "oracle", &names);
    let verdict = |(with, without): (&String, &String)| match (with.as_str(), without.as_str()) {
        (_, "0") => ("native", String::new()),
        ("0", _) => ("jit", String::new()),
        (status, _) => ("fails", format!(" with {status}")),
    };
    let mut observed: Vec<_> = with.iter().zip(&without).map(verdict).collect();
    for (name, _) in programs {
        let [with, without] = with_and_without_jit(folder, &name, &[]);
        let verdict = match (with[0].as_str(), without[0].as_str()) {
            (_, "2") => "native",
            ("2", _) => "jit",
            ("1", _) => "partial",
            _ => "fails",
        };
        observed.push((verdict, String::new()));
        names.push(name);
    }

    let report = run(cuready(["check", "--json"]).args(&names).current_dir(folder)).json();
    assert!(observed.len() == names.len() && names.len() >= 40);
    let mut wrong = Vec::new();
    for (index, (name, (verdict, detail))) in names.iter().zip(observed).enumerate() {
        let predicted = &report["targets"][index]["verdicts"][&gpu];
        println!("{name}: predicted {predicted}, observed {verdict}{detail}");
        wrong.extend((predicted != verdict).then_some(name));
    }
    println!("{} compared, {} wrong", names.len(), wrong.len());
    assert!(wrong.is_empty(), "{wrong:?}");
}
