//! Each of these fails on the GPU before its repair, and computes the right result after it.

use std::fs;
use std::process::Command;
use std::sync::RwLockReadGuard;

use tempfile::TempDir;

use crate::common::{Run, cuready, run, text};
use crate::images::{MODES, build_all, ptx, sass};
use crate::{require, share_gpu, works};

struct Bench {
    folder: TempDir,
    /// The GPU's target, as a number.
    own: String,
    _gpu: RwLockReadGuard<'static, ()>,
}

impl Bench {
    fn new() -> Option<Self> {
        let gpu = share_gpu()?;
        let report = run(&mut cuready(["--json"])).json();
        let own = text(&report["host"]["gpus"][0]["target"]).trim_start_matches("sm_").to_owned();
        let suits = works("nvcc", &["--version"]) && own.parse::<u32>().unwrap() < 100;
        let folder = tempfile::tempdir().unwrap();
        let sources = [
            ("kernel.cu", include_str!("kernel.cu")),
            ("sorting.cu", include_str!("sorting.cu")),
            ("program.c", include_str!("program.c")),
            ("oracle.c", include_str!("oracle.c")),
            ("random.c", include_str!("random.c")),
        ];
        cuready_fixtures::write_tree(folder.path(), sources);
        require(suits, "nvcc 12.9 or newer, and a GPU before Blackwell").then_some(Self {
            folder,
            own,
            _gpu: gpu,
        })
    }

    /// What a script prints. It must succeed.
    fn shell(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).env("CUDA_CACHE_DISABLE", "1");
        let done = run(command.current_dir(self.folder.path()));
        assert_eq!(done.status, 0, "{script}: {}{}", done.stdout, done.stderr);
        done.stdout.trim().to_owned()
    }

    fn cuready(&self, args: &str) -> Run {
        run(cuready(args.split_whitespace()).current_dir(self.folder.path()))
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.path().join(name)).unwrap()
    }

    /// Repairs a file into `out/`, and checks all that holds of any repair.
    fn repair(&self, name: &str, options: &str) {
        let before = self.read(name);
        let repair = self.cuready(&format!("repair {name} -o out/ --json {options}"));
        assert_eq!(repair.status, 0, "{name} {options}: {}{}", repair.stdout, repair.stderr);
        let report = &repair.json()["repair"];
        assert!(report["before"] == "fails" && report["verified"] == true, "{report}");
        println!("{name} {options}: {}", report["changes"]);
        assert_eq!(self.cuready(&format!("check out/{name}")).status, 0, "{name}");
        assert_eq!(self.cuready(&format!("repair out/{name} -o twice/ {options}")).status, 0);
        assert!(self.read(&format!("twice/{name}")) == self.read(&format!("out/{name}")), "{name}");
        assert!(self.read(name) == before, "{name}");
    }

    /// With ptxas, and with only the driver.
    fn repairs_programs(&self, builds: &[(String, String)]) {
        build_all(self.folder.path(), builds);
        for (name, _) in builds {
            assert_eq!(self.shell(&format!("./{name}")), "0", "{name}");
            for options in ["", "--assembler driver"] {
                self.repair(name, options);
                assert_eq!(self.shell(&format!("out/{name}")), "2", "{name} {options}");
            }
        }
    }
}

/// A program of two translation units, which prints how many of them work.
fn program(name: &str, first: &str, flags: &str) -> (String, String) {
    let script = format!(
        "nvcc -c {flags} {first} -o $OUT.1.o && nvcc -c {flags} -DNAME=second kernel.cu -o $OUT.2.o \
         && nvcc {flags} program.c $OUT.1.o $OUT.2.o -o $OUT"
    );
    (name.to_owned(), script)
}

#[test]
fn a_program_with_only_blackwells_ptx() {
    let Some(bench) = Bench::new() else { return };
    let flags = |more: &str| format!("{} {more}", ptx("120"));
    let packed = |mode| {
        let all = if mode == "none" { "" } else { "-Xfatbin -compress-all" };
        program(mode, "kernel.cu", &flags(&format!("--compress-mode={mode} {all}")))
    };
    let others = [
        ("beside-sass", flags(&sass("120"))),
        ("relocatable", flags(&format!("-rdc=true {}", sass("120")))),
        ("fixed-address", flags("-Xcompiler -no-pie")),
        ("with-lines", flags("-lineinfo")),
        ("family", ptx("120f")),
    ];
    let others = others.map(|(name, flags)| program(name, "kernel.cu", &flags));
    bench.repairs_programs(&[MODES.map(packed), others].concat());
    assert!(bench.cuready("check default").stdout.contains("cuready repair default -o"));
}

#[test]
fn thrust_keeps_the_target_that_its_host_code_expects() {
    let Some(bench) = Bench::new() else { return };
    bench.repairs_programs(&[program("sorting", "sorting.cu", &ptx("100"))]);
    let listed = bench.shell("cuobjdump -lelf out/sorting");
    assert!(listed.contains(&format!("sm_{}.cubin", bench.own)), "{listed}");
    assert_eq!(bench.shell("strip out/sorting; out/sorting"), "2");
}

#[test]
fn a_library_in_a_wheel() {
    let Some(bench) = Bench::new() else { return };
    bench.shell(&format!("nvcc -shared -Xcompiler -fPIC {} kernel.cu -o libk.so", ptx("120")));
    let members: [(&str, &[u8]); 4] = [
        ("kit/libk.so", &bench.read("libk.so")),
        (
            "kit/__init__.py",
            b"import ctypes\nprint(ctypes.CDLL(__path__[0] + '/libk.so').try_fill())",
        ),
        ("kit-1.0.dist-info/METADATA", b"Metadata-Version: 2.1\nName: kit\nVersion: 1.0\n"),
        (
            "kit-1.0.dist-info/WHEEL",
            b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
        ),
    ];
    let name = "kit-1.0-py3-none-any.whl";
    fs::write(bench.folder.path().join(name), cuready_fixtures::wheel("kit", &members)).unwrap();
    let imported = |wheel: &str| {
        bench.shell(&format!(
            "rm -rf site; python3 -m pip install -q --no-index --target site {wheel}; \
             PYTHONPATH=site python3 -c 'import kit'"
        ))
    };
    assert_eq!(imported(name), "0");
    bench.repair(name, "");
    assert_eq!(imported(&format!("out/{name}")), "1");
}

#[test]
fn ptx_that_is_newer_than_the_driver() {
    let Some(bench) = Bench::new() else { return };
    let own = &bench.own;
    // No toolkit writes an ISA newer than its own, so the directive is rewritten.
    bench.shell(&format!(
        "cc -std=gnu11 oracle.c -ldl -o oracle; nvcc -ptx -arch=compute_{own} kernel.cu; \
         sed -E 's/^\\.version ([0-9]+)\\..*/.version \\1.9/' kernel.ptx > new.ptx; \
         fatbinary -64 --create=new.fatbin --image3=kind=ptx,sm={own},file=new.ptx"
    ));
    for name in ["new.ptx", "new.fatbin"] {
        assert_eq!(bench.shell(&format!("./oracle {name}")), "222");
        for options in ["", "--assembler driver"] {
            bench.repair(name, options);
            assert_eq!(bench.shell(&format!("./oracle out/{name}")), "0", "{name} {options}");
        }
    }
}

#[test]
fn code_that_is_stored_anew_for_an_older_driver_still_runs() {
    let Some(bench) = Bench::new() else { return };
    let own = &bench.own;
    bench.shell(&format!(
        "cc -std=gnu11 oracle.c -ldl -o oracle; nvcc -ptx -arch=compute_{own} kernel.cu; \
         sed -i -E 's/^\\.version .*/.version 7.8/' kernel.ptx; fatbinary -64 --create=packed.fatbin \
         --compress-all --compress-mode=size --image3=kind=ptx,sm={own},file=kernel.ptx"
    ));
    bench.repair("packed.fatbin", "--driver 535");
    assert_eq!(bench.shell("./oracle out/packed.fatbin"), "0");
}

/// Takes the machine code of one major version out of each container, and gives how many images that was.
fn strip_machine_code(bytes: &mut [u8], major: usize) -> usize {
    let number = |bytes: &[u8], at: usize, len: usize| {
        bytes[at..at + len].iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte))
    };
    let (mut start, mut removed) = (0, 0);
    while start + 16 < bytes.len() {
        if bytes[start..start + 8] != [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0] {
            start += 8;
            continue;
        }
        let end = start + 16 + number(bytes, start + 8, 8);
        let (mut from, mut to) = (start + 16, start + 16);
        while from < end {
            let len = number(bytes, from + 4, 4) + number(bytes, from + 8, 8);
            if number(bytes, from, 2) == 2 && number(bytes, from + 28, 4) / 10 == major {
                removed += 1;
            } else {
                bytes.copy_within(from..from + len, to);
                to += len;
            }
            from += len;
        }
        bytes[to..end].fill(0);
        cuready_fixtures::put(bytes, start + 8, 8, (to - start - 16) as u64);
        start = end;
    }
    removed
}

#[test]
fn curand_from_pypi_without_its_machine_code() {
    let Some(bench) = Bench::new() else { return };
    let locate = "import importlib.metadata as m; \
        print(*(f.locate() for f in m.files('nvidia-curand') if f.name == 'libcurand.so.10'))";
    if !require(works("python3", &["-c", locate]), "the package nvidia-curand") {
        return;
    }
    let name = "libcurand.so.10";
    bench.shell(&format!(
        "cp \"$(python3 -c \"{locate}\")\" .; nvcc random.c -L. -l:{name} -o random"
    ));
    let results = |folder: &str| bench.shell(&format!("LD_LIBRARY_PATH={folder} ./random"));
    let (right, mut library) = (results("."), bench.read(name));
    assert!(right.lines().count() == 6 && !right.contains("failed"), "{right}");

    assert!(strip_machine_code(&mut library, bench.own.parse::<usize>().unwrap() / 10) > 0);
    fs::write(bench.folder.path().join(name), library).unwrap();
    assert!(results(".").lines().all(|line| line.starts_with("failed")));
    bench.repair(name, "");
    assert_eq!(results("out"), right);
}

#[test]
fn an_instruction_of_blackwells_is_refused_by_name() {
    let Some(bench) = Bench::new() else { return };
    let source = r#"extern "C" __global__ void pairs(long *x) { asm("add.f32x2 %0, %0, %0;" : "+l"(*x)); } int main() {}"#;
    fs::write(bench.folder.path().join("pairs.cu"), source).unwrap();
    bench.shell(&format!("nvcc {} pairs.cu -o pairs", ptx("120")));
    for options in ["", "--assembler driver", "--assembler none"] {
        let refusal = bench.cuready(&format!("repair pairs -o copy {options}"));
        assert_eq!(refusal.status, 1, "{}", refusal.stderr);
        assert!(refusal.stdout.contains("kernel pairs uses `add.f32x2"), "{}", refusal.stdout);
    }
    assert!(!bench.folder.path().join("copy").exists());
    assert!(!bench.cuready("check pairs").stdout.contains("cuready repair"));
}
