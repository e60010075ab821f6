//! What `repair` writes is whole to the system's loader, to pip and to Python's zipfile.

use std::process::Command;

use cuready_fixtures::{Elf, Entry, container, dll, fatbin, jar, library, noise, ptx, wheel, zip};

use crate::repair::repaired;
use crate::{Run, Scratch, cuready, has, run};

const OLD_DRIVER: &str = "a100 --driver 535";

/// zstd packs it far better than LZ4, so it grows for an old driver.
fn growing() -> Entry {
    let filler: Vec<_> = noise(20_000, 1).iter().map(|byte| b'a' + byte % 4).collect();
    Entry::ptx("80", "7.0").holding([b"//", &filler[..], b"\n", &ptx("80", "7.0")].concat())
}

#[test]
fn a_container_that_grows_is_found_at_its_new_place() {
    let plain = "-Wl,--build-id=none -nostartfiles";
    let builds = [
        ("-pie -fPIE main.c".to_owned(), "./f"),
        ("-no-pie main.c".to_owned(), "./f"),
        ("-static main.c".to_owned(), "./f"),
        ("-pie -fPIE main.c -Wl,-z,pack-relative-relocs".to_owned(), "./f"),
        ("-shared -fPIC".to_owned(), "cc main.c ./f -o user && ./user"),
        // With no note, there is no spare row in the table of segments.
        (format!("-shared -fPIC -fcf-protection=none {plain}"), "cc main.c ./f -o user && ./user"),
    ];
    // A large section keeps what fits where it is, and a small one moves as a whole.
    let large = container(&[Entry::sass("80", 110, 17 << 20).bytes()]);
    let cases = builds.iter().map(|it| (it, fatbin("80"))).chain([(&builds[4], large)]);
    for ((flags, start), fitting) in cases {
        let scratch = Scratch::of([
            ("0", &container(&[growing().zstd().bytes()])[..]),
            ("1", &fitting),
            ("wrapped.c", include_bytes!("doubles/wrapped.c")),
            ("main.c", b"int show(void); int main(void) { return show(); }"),
        ]);
        scratch.shell(&format!("cc wrapped.c {flags} -o f"));
        assert_eq!(repaired(&scratch, OLD_DRIVER, "none").0, ["reencode zstd > LZ4"], "{flags}");
        assert!(scratch.read("out").len() < scratch.read("f").len() + (2 << 20), "{flags}");
        let expected = [container(&[growing().lz4().bytes()]), fitting].concat();
        for step in ["mv out f", "strip f"] {
            scratch.shell(&format!("{step}; {start} > shown"));
            assert!(scratch.read("shown") == expected, "{flags}, after {step}");
            assert_eq!(scratch.run(&format!("scan f --require jit --gpu {OLD_DRIVER}")).status, 0);
        }
    }
}

#[test]
fn where_nothing_can_move_the_result_must_fit_its_place() {
    let text = [b"before\0", &ptx("100", "8.7")[..], b"\0after"].concat();
    let files = [
        dll(&[(".nv_fatb", &fatbin("p100@8.7"))]),
        library(&[(3, "p100@8.7")]),
        Elf::new().data(".rodata", text).build(),
    ];
    for file in files {
        let scratch = Scratch::of([("f", &file)]);
        assert_eq!(repaired(&scratch, OLD_DRIVER, "none").0.len(), 1);
        assert_eq!(scratch.read("out").len(), file.len());
    }
    let tight = dll(&[(".nv_fatb", &container(&[growing().zstd().bytes()]))]);
    let refusal = Scratch::of([("f", tight)]).run(&format!("repair f -o out --gpu {OLD_DRIVER}"));
    assert!(
        refusal.status == 1 && refusal.stdout.contains("cannot be moved"),
        "{}",
        refusal.stdout
    );
}

#[test]
fn pip_installs_a_repaired_wheel_whose_record_holds() {
    let members: [(&str, &[u8]); 5] = [
        ("kit/é.so", &library(&[(2, "p90@8.0")])),
        ("kit/__init__.py", b"print(7)"),
        ("kit-1.0.dist-info/METADATA", b"Metadata-Version: 2.1\nName: kit\nVersion: 1.0\n"),
        (
            "kit-1.0.dist-info/WHEEL",
            b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
        ),
        ("kit-1.0.dist-info/RECORD.jws", b"{}"),
    ];
    let scratch = Scratch::of([("plain.zip", wheel("kit", &members))]);
    if !has("python3") {
        return;
    }
    // The fixtures do not mark a name as UTF-8.
    let repack = "import zipfile as z; a = z.ZipFile('plain.zip'); b = z.ZipFile('f', 'w'); \
        [b.writestr(n.encode('cp437').decode(), a.read(n)) for n in a.namelist()]; b.close()";
    scratch.shell(&format!("python3 -c \"{repack}\""));
    let (_, repair) = repaired(&scratch, OLD_DRIVER, "none");
    assert!(repair.stdout.contains("RECORD.jws no longer held"), "{}", repair.stdout);
    let verify = "import base64, csv, hashlib, zipfile; z = zipfile.ZipFile('out'); \
        row = next(csv.reader(z.read('kit-1.0.dist-info/RECORD').decode().splitlines())); \
        data = z.read(row[0]); digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()); \
        print(z.testzip(), row[1:] == ['sha256=' + digest.decode().rstrip('='), str(len(data))])";
    assert_eq!(scratch.shell(&format!("python3 -c \"{verify}\"")), "None True");
    let install = "python3 -m venv env; cp out kit-1.0-py3-none-any.whl; \
        env/bin/pip install -q --no-index kit-*.whl; env/bin/python -c 'import kit'";
    assert_eq!(scratch.shell(install), "7");
    assert_eq!(scratch.run(&format!("scan env/lib --require jit --gpu {OLD_DRIVER}")).status, 0);
}

#[test]
fn a_jar_keeps_its_other_members_their_order_and_its_launcher() {
    let inner = jar(&[("k.ptx", &ptx("90", "8.0"))], true);
    let outer = zip(
        &[
            ("META-INF/MANIFEST.MF", b"Manifest-Version: 1.0\n"),
            ("META-INF/KEY.SF", b"signature"),
            ("lib/inner.jar", &inner),
            ("App.class", &noise(20_000, 2)),
        ],
        false,
    );
    for launcher in [&b""[..], b"#!/bin/sh\nexit\n"] {
        let scratch = Scratch::of([("f", [launcher, &outer].concat())]);
        assert_eq!(repaired(&scratch, OLD_DRIVER, "none").0.len(), 1);
        assert!(scratch.read("out").starts_with(&[launcher, b"PK"].concat()));
        if has("python3") {
            let list = "import zipfile; z = zipfile.ZipFile('out'); z.extractall('x'); \
            print(*[(it.filename, it.compress_type) for it in z.infolist()]); \
            zipfile.ZipFile('x/lib/inner.jar').extractall('x')";
            assert_eq!(
                scratch.shell(&format!("python3 -c \"{list}\"")),
                "('META-INF/MANIFEST.MF', 0) ('lib/inner.jar', 0) ('App.class', 0)"
            );
            assert!(scratch.read("x/App.class") == noise(20_000, 2));
            assert_eq!(scratch.read("x/k.ptx"), ptx("80", "8.0"));
        }
    }
}

/// Repairs `f` after the shell has run `setting`.
fn repair_after(scratch: &Scratch, setting: &str) -> Run {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!("{setting}; exec \"$@\""), "sh"])
        .arg(cuready([""; 0]).get_program());
    let args = format!("repair f -o out --assembler none --gpu {OLD_DRIVER}");
    run(shell.args(args.split(' ')).current_dir(scratch.0.path()))
}

#[test]
fn a_zip_may_have_more_members_than_files_can_be_open() {
    let (names, code): (Vec<_>, _) =
        ((0..100).map(|n| format!("k{n}.ptx")).collect(), ptx("90", "8.0"));
    let members: Vec<_> = names.iter().map(|name| (name.as_str(), code.as_slice())).collect();
    let scratch = Scratch::of([("f", wheel("kit", &members))]);
    let repair = repair_after(&scratch, "ulimit -n 24");
    assert_eq!((repair.status, repair.stderr.as_str()), (0, ""));
    let scan = scratch.run(&format!("scan out --json --require jit --gpu {OLD_DRIVER}"));
    assert_eq!((scan.status, scan.json()["files"].as_array().unwrap().len()), (0, 100));
}

#[test]
fn want_of_room_is_not_blamed_on_the_input_and_harms_no_file() {
    let padded = [ptx("90", "8.0"), b"// padding\n".repeat(9999)].concat();
    let cases = [
        (zip(&[("k.ptx", &padded)], true), "f!k.ptx: cannot write a temporary file"),
        (
            zip(&[("k.ptx", &ptx("90", "8.0")), ("data", &noise(99_999, 1))], false),
            "out: cannot be written",
        ),
        (padded, "out: cannot be written"),
    ];
    for (input, words) in cases {
        let scratch = Scratch::of([("f", &input[..]), ("out", b"earlier")]);
        let repair = repair_after(&scratch, "trap '' XFSZ; ulimit -f 8");
        let is_named = repair.stderr.starts_with(&format!("error: {words}"))
            && repair.stderr.contains("File too large");
        assert!(repair.status == 2 && is_named, "{}", repair.stderr);
        assert!(scratch.read("f") == input && scratch.read("out") == b"earlier");
        assert_eq!(scratch.shell("ls -A"), "f\nout");
    }
}
