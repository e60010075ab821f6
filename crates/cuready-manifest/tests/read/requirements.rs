//! pip's format.

use cuready_manifest::{Indexes, Strategy};

use crate::{Folder, assert_lines, show};

#[test]
fn comments_continuations_and_markers() {
    let text = r#"
# A comment does not continue \
Torch == 2.4.1+cu121  # the GPU build
jax[cuda12, k8s] (>=0.4,<1)
numpy>=1.26, \
    --hash=sha256:00 \
    --hash sha256:11
    # via jax
triton;sys_platform=="linux" and (python_version>='3.10' or os_name=='nt')
pywin32 ; sys_platform == "win32"
old ; python_version < "3.9"
arm ; 'aarch' in platform_machine
intel ; platform_machine not in 'arm64 aarch64'
"#;
    assert_lines(
        show("r.txt", text),
        &["torch==2.4.1+cu121", "jax[cuda12,k8s]>=0.4,<1", "numpy>=1.26", "triton", "intel"],
    );
}

#[test]
fn markers_compare_versions_as_versions() {
    for (marker, holds) in [
        ("python_version > '3.9'", true),
        ("'3.9' > python_version", false),
        ("python_full_version ~= '3.10.0'", false),
        ("python_full_version ~= '3.10'", true),
        ("python_full_version == '3.12.*'", true),
        ("python_version < '3.8.*'", false),
        ("python_version not in '3.11, 3.12'", false),
        ("platform.machine == 'x86_64' and extra != 'a'", true),
        ("os_name == 'posix' or os_name == 'nt' and extra == 'a'", true),
    ] {
        assert_eq!(
            show("r.txt", &format!("a; {marker}")),
            if holds { "a" } else { "" },
            "{marker}"
        );
    }
}

#[test]
fn options_name_the_indexes() {
    let text = "-ihttps://a.test/simple\n--extra-index=https://me:pw@b.test/cu121 --pre\n\
        -f 'my wheels'\n--find-links https://c.test/all.html\n--trusted-host b.test\n\
        --no-index\n--prefer-binary\n--only-binary :all:\ntorch -i https://ignored.test\n";
    let folder = Folder::with(&[("r.txt", text)]);
    let wheels = format!("file://{}", folder.path("my%20wheels").display());
    let expected = Indexes {
        default: Some("https://a.test/simple".into()),
        extra: vec!["https://me:pw@b.test/cu121".into()],
        find_links: vec![wheels, "https://c.test/all.html".into()],
        no_index: true,
        trusted_hosts: vec!["b.test".into()],
        allows_previews: true,
        strategy: Strategy::BestMatch,
        pins: Vec::new(),
    };
    assert_eq!(folder.read("r.txt").indexes, expected);
}

#[test]
fn wheels_are_kept_and_source_code_is_skipped() {
    let text = "https://a.test/flash_attn-2.6%2Bcu12-cp312-cp312-linux_x86_64.whl#sha256=00
b[x] @ https://a.test/b;1/b-1-py3-none-any.whl ; os_name == 'posix'
https://a.test/c-1-cp312-cp312-win_amd64.whl; os_name == 'nt'
../wheels/d-1-py3-none-any.whl[y]
e @ file:///build/e-1-py3-none-any.whl
f @ file:///build/work
-e .[dev]
./vendor/g
-e git+https://me:secret@a.test/h.git@main#egg=h
git+https://a.test/i.git@j.whl
k @ https://a.test/k.zip?token=secret
l-1.0.tar.gz";
    let folder = Folder::with(&[("app/r.txt", text), ("wheels/d-1-py3-none-any.whl", "")]);
    assert_lines(
        folder.show("app/r.txt"),
        &[
            "flash-attn @ https://a.test/flash_attn-2.6%2Bcu12-cp312-cp312-linux_x86_64.whl#sha256=00",
            "b[x] @ https://a.test/b;1/b-1-py3-none-any.whl",
            "d[y] @ file://DIR/wheels/d-1-py3-none-any.whl",
            "MissingWheel e @ file:///build/e-1-py3-none-any.whl",
            "Folder f @ file:///build/work",
            "Folder -e .[dev]",
            "Folder ./vendor/g",
            "Repository -e git+https://****@a.test/h.git@main#egg=h",
            "Repository git+https://a.test/i.git@j.whl",
            "SourceArchive k @ https://a.test/k.zip?****",
            "SourceArchive l-1.0.tar.gz",
        ],
    );
}

#[test]
fn variables_are_replaced_but_never_shown() {
    // Cargo sets this variable for tests.
    let text = "${CARGO_PKG_NAME}>=1\ngit+https://a.test/${CARGO_PKG_NAME}/${NOT_SET}.git";
    assert_lines(
        show("r.txt", text),
        &["cuready-manifest>=1", "Repository git+https://a.test/${CARGO_PKG_NAME}/${NOT_SET}.git"],
    );
    assert_eq!(
        show("r.txt", "a ${CARGO_PKG_NAME}"),
        "DIR/r.txt:1: `a ${CARGO_PKG_NAME}` is not a requirement once its variables are replaced"
    );
}

#[test]
fn includes_start_at_the_including_file() {
    let folder = Folder::with(&[
        ("r.txt", "-r sub/a.txt\n--requirement=sub/b.txt\n-c sub/c.txt"),
        ("sub/a.txt", "a\n-r b.txt"),
        ("sub/b.txt", "b"),
        ("sub/c.txt", "c<2"),
    ]);
    assert_lines(folder.show("r.txt"), &["a", "b", "constraint c<2"]);
    folder.write("sub/b.txt", "\n-r ../r.txt");
    assert_eq!(
        folder.show("r.txt"),
        "DIR/sub/b.txt:2: `../r.txt` is already being read: the files include each other in a loop"
    );
}

#[test]
fn a_file_that_is_included_many_times_is_read_once() {
    let folder = Folder::with(&[("40", "torch")]);
    for number in 0..40 {
        folder.write(&number.to_string(), format!("-r {0}\n-r {0}", number + 1));
    }
    assert_eq!(folder.show("0"), "torch");
}

#[test]
fn errors_give_the_line_and_the_cause() {
    for (line, cause) in [
        ("torch=2.1=py310_0", "pip needs `==` before a version"),
        ("torch>=2.*", "its versions should look like"),
        ("torch 2.1", "`torch 2.1` is not a requirement: it should look like"),
        ("torch_>1", "it should look like"),
        ("torch[a-]", "it should look like"),
        ("torch==2#gpu", "a comment needs a space before its `#`"),
        ("torch≥2", "it has a character that is not ASCII"),
        ("pip install torch", "without the command"),
        ("torch; linux", "`linux` is not an environment marker"),
        ("torch; 'linux' ~= sys_platform", "is not an environment marker"),
        ("torch; python_version < 'three'", "is not an environment marker"),
        ("-i me:secret@a.test/simple", "the index `****@a.test/simple` is neither a URL"),
        ("-f ''", "a URL or a path is empty"),
        ("--no-deps", "pip has no option `--no-deps`"),
        ("-f", "`-f` needs a value"),
        ("-f 'a", "a quotation mark is not closed"),
        ("-r absent.txt", "cannot read DIR/absent.txt: there is no such file"),
        ("-r https://me:secret@a.test/r.txt", "`https://****@a.test/r.txt` is a URL"),
        ("-i https://me:se/cret@a.test", "`https://****@a.test` is not a valid http or https URL"),
        ("-i https://${NOT_SET}@a.test", "the variable `NOT_SET` has no value here"),
        ("see https://me:secret@a.test", "`see https://****@a.test` is not a requirement"),
        ("https://a.test/torch.whl", "is not named like NAME-VERSION-TAGS.whl"),
    ] {
        let error = show("r.txt", &format!("a \\\n >1\n{line}\n"));
        assert!(error.starts_with("DIR/r.txt:3: ") && error.contains(cause), "{error}");
    }
}
