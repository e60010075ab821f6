//! `find` for several packages and GPUs, with the real uv and an index on loopback.

use cuready_fixtures::tar;
use serde_json::json;

use crate::mock_index::Fault;
use crate::pypi::Pypi;
use crate::{run, text};

/// PyTorch drops Pascal in 2.8 and moves to CUDA 13 in 2.11, as the real one does.
pub const TORCH: [&str; 6] = [
    "torch 2.7.1 | 60 75 90 cu12 torch",
    "torch 2.10.0 | 70 75 90 120 cu12 torch",
    "torch 2.11.0 | 75 90 120 cu13 torch",
    "torchvision 0.22.1 | 60 75 90 cu12 torch | torch==2.7.1",
    "torchvision 0.25.0 | 70 75 90 120 cu12 torch | torch==2.10.0",
    "torchvision 0.26.0 | 75 90 120 cu13 torch | torch==2.11.0",
];
const CU126: [&str; 2] = [
    "torch 2.11.0+cu126 | 60 75 90 cu12 torch",
    "torchvision 0.26.0+cu126 | 60 75 90 cu12 torch | torch==2.11.0",
];

macro_rules! pypi {
    ($($wheels:expr),*) => {
        match Pypi::with(&[$(&$wheels[..]),*].concat()) {
            Some(pypi) => pypi,
            None => return,
        }
    };
}
pub(crate) use pypi;

#[test]
fn the_newest_set_runs_on_every_gpu_with_the_driver() {
    let pypi = pypi!(TORCH);
    for (machine, torch, vision) in [
        ("--gpu h100", "2.11.0", "0.26.0"),
        ("--gpu h100 --driver 550", "2.10.0", "0.25.0"),
        ("--gpu 5090 --gpu v100", "2.10.0", "0.25.0"),
        ("--gpu h100 --gpu 1080", "2.7.1", "0.22.1"),
    ] {
        let expected = format!("pip install torch=={torch} torchvision=={vision}");
        assert_eq!(pypi.install(&format!("find torch torchvision {machine}")), expected);
    }
    let report = pypi.run("find torchvision --gpu v100 --gpu h100 --json").json();
    let verdicts = json!({"sm_70": "native", "sm_90": "native"});
    let torch = json!({"name": "torch", "version": "2.10.0", "index": null, "verdicts": verdicts});
    assert_eq!((&report["packages"][0], &report["verdicts"]), (&torch, &verdicts));
}

#[test]
fn the_same_release_from_the_makers_index_comes_before_an_older_one() {
    let pypi = pypi!(TORCH, CU126, ["models 1.0 | | torchvision"]);
    let builds = "torch==2.11.0+cu126 torchvision==0.26.0+cu126";
    let index = "--index-url http://$MAKERS/cu126";
    let alone = pypi.install("find torch torchvision --gpu 1080");
    assert_eq!(alone, format!("pip install {builds} {index}"));
    let with_others = pypi.install("find models --gpu 1080");
    assert_eq!(
        with_others,
        format!("pip install --no-deps {builds} {index} && pip install models==1.0 {builds}")
    );
    assert!(!pypi.makers.state().requests.iter().any(|request| request.contains("models")));

    let expected = "models-1.0 torch-2.11.0+cu126 torchvision-0.26.0+cu126";
    pypi.shell(&with_others);
    assert_eq!(pypi.installed(), expected);
    assert_eq!(pypi.install("find models --gpu 1080 -o pins.txt"), "pip install -r pins.txt");
    pypi.shell("pip uninstall models torch torchvision; pip install -r pins.txt");
    assert_eq!(pypi.installed(), expected);

    let one = pypi.run("find torch==2.11.0 --gpu p100 --json").json();
    assert_eq!(one["release"]["version"], "2.11.0+cu126");
    assert_eq!(pypi.shown(text(&one["packages"][0]["index"])), "http://$MAKERS/cu126");
}

#[test]
fn a_makers_index_that_does_not_answer_is_named_and_done_without() {
    let pypi = pypi!(TORCH, CU126);
    pypi.makers.state().faults = vec![("/", Fault::Answer("503 Busy".into()))];
    let search = pypi.run("find torch torchvision --gpu 1080");
    assert!(search.status == 0 && search.stdout.contains("but its index did not answer"));
    assert!(search.stdout.ends_with("pip install torch==2.7.1 torchvision==0.22.1\n"));
    assert_eq!(pypi.makers.state().requests.len(), 1);
}

#[test]
fn a_framework_is_taken_under_the_name_of_the_build_that_runs() {
    let pypi = pypi!([
        "cupy-cuda13x 14.2.0 | 75 90 cu13",
        "cupy-cuda12x 14.2.0 | 60 75 90 cu12",
        "jax 0.9.0 | | jax-cuda12-pjrt; extra == 'cuda12', jax-cuda13-pjrt; extra == 'cuda13'",
        "jax-cuda12-pjrt 0.9.0 | 60 75 90 cu12 | nvidia-cudnn-cu12",
        "jax-cuda13-pjrt 0.9.0 | 75 90 cu13",
        "nvidia-cudnn-cu12 9.10.2",
        "nvidia-cudnn-cu12 9.20.0",
    ]);
    assert_eq!(
        pypi.install("find cupy-cuda13x --gpu p100"),
        "pip install 'cupy-cuda12x[ctk]==14.2.0'"
    );
    assert_eq!(pypi.install("find jax --gpu h100"), "pip install 'jax[cuda13]==0.9.0'");
    let on_pascal = "pip install 'jax[cuda12]==0.9.0' nvidia-cudnn-cu12==9.10.2";
    assert_eq!(pypi.install("find jax[cuda13] --gpu p100"), on_pascal);
}

#[test]
fn an_extension_and_its_torch_are_built_with_the_same_cuda() {
    let pypi = pypi!(TORCH, ["ops 1.0 | 75 90 cu12 torch | torch>=2.7"]);
    assert_eq!(pypi.install("find ops --gpu h100"), "pip install ops==1.0 torch==2.10.0");
    pypi.publish("ops 2.0 | 75 90 cu13 torch | torch>=2.7");
    assert_eq!(
        pypi.install("find ops torch==2.10.0 --gpu h100"),
        "pip install ops==1.0 torch==2.10.0"
    );
}

#[test]
fn a_package_with_a_library_for_each_cuda_needs_one_for_torchs() {
    let pypi = pypi!([
        "torch 2.5.1 | 75 | nvidia-cuda-runtime-cu12==12.4.1",
        "torch 2.10.0 | 75 | nvidia-cuda-runtime-cu12==12.8.1",
        "nvidia-cuda-runtime-cu12 12.4.1",
        "nvidia-cuda-runtime-cu12 12.8.1",
    ]);
    let library = cuready_fixtures::library(&[(1, "75")]);
    let metadata = b"Metadata-Version: 2.1\nName: bits\nVersion: 1.0\nRequires-Dist: torch\n";
    let members = [
        ("bits/libbits_cuda118.so", &library[..]),
        ("bits/libbits_cuda125.so", &library),
        ("bits-1.0.dist-info/METADATA", metadata),
    ];
    pypi.server.publish(
        "bits-1.0-py3-none-any.whl",
        cuready_fixtures::wheel("bits", &members),
        json!({}),
    );
    assert_eq!(pypi.install("find bits --gpu t4"), "pip install bits==1.0 torch==2.5.1");
}

#[test]
fn a_release_that_has_lost_its_gpu_code_is_passed_over() {
    let pypi = pypi!(
        TORCH,
        ["xformers 0.0.35 | 75 | torch", "xformers 0.0.36 | | torch, stub", "stub 0.0"]
    );
    assert_eq!(pypi.install("find xformers --gpu t4"), "pip install xformers==0.0.35");
}

#[test]
fn a_package_that_cannot_run_is_left_out_of_what_comes_nearest() {
    let pypi = pypi!(TORCH, ["hopper-only 1.0 | 90"]);
    let search = pypi.run("find torch hopper-only --gpu t4");
    assert!(
        search.status == 1
            && search.stdout.ends_with("Do without hopper-only\n  pip install torch==2.11.0\n"),
        "{}",
        search.stdout
    );
}

#[test]
fn limits_that_no_package_declares_are_kept() {
    let pypi = pypi!([
        "torch 2.2.2 | 75",
        "torch 2.11.0 | 75",
        "torchaudio 2.11.0 | 75",
        "torchaudio 2.11.1 | 75 | torch>=2.11",
        "numpy 1.26.4",
        "numpy 2.3.0",
    ]);
    assert_eq!(
        pypi.install("find torch torchaudio --gpu t4"),
        "pip install torch==2.11.0 torchaudio==2.11.0"
    );
    assert_eq!(
        pypi.install("find torch<2.3 numpy --gpu t4"),
        "pip install torch==2.2.2 numpy==1.26.4"
    );
}

#[test]
fn a_dependency_is_judged_whatever_it_is_called() {
    let pypi = pypi!([
        "app 1.0 | 60 90 | helper==1.0",
        "app 2.0 | 60 90 | helper==2.0",
        "loose 1.0 | 60 90 | helper",
        "eager 1.0 | 60 90 | hopper-only",
        "helper 1.0 | 60 90",
        "helper 2.0 | 90",
        "hopper-only 1.0 | 90",
    ]);
    assert_eq!(pypi.install("find loose --gpu p100"), "pip install loose==1.0 helper==1.0");
    assert_eq!(pypi.install("find app --gpu p100"), "pip install app==1.0");
    let in_part = pypi.run("find eager --gpu p100 --gpu h100 --json");
    assert_eq!(in_part.json()["verdicts"], json!({"sm_60": "partial", "sm_90": "native"}));
    assert_eq!(
        (in_part.status, in_part.findings()),
        (0, vec!["warning no-kernel-image".to_owned()])
    );
}

#[test]
fn a_release_that_cannot_be_installed_is_not_advised() {
    let pypi = pypi!(["kit 1.0 | 75", "kit 2.0 | 75 | absent", "lost 1.0 | 75 | absent"]);
    assert_eq!(pypi.install("find kit --gpu t4"), "pip install kit==1.0");
    let none = pypi.run("find lost --gpu t4 --json");
    assert!(
        none.status == 1 && none.json()["install"].is_null() && none.json()["release"].is_null()
    );
    assert!(none.json()["findings"][0]["evidence"].to_string().contains("absent"));
}

#[test]
fn a_conflict_names_the_requirement_the_gpu_and_what_comes_nearest() {
    let pypi = pypi!(TORCH);
    let said = |args: &str| {
        let search = pypi.run(args);
        assert!(search.status == 1 && !search.stdout.contains("cuready find"), "{}", search.stdout);
        search.stdout
    };
    let both = [
        "find torch>=2.10 torchvision --gpu 1080 --gpu h100",
        "find torch torchvision --gpu 1080 --gpu 5090",
    ];
    let transcript = both.map(|args| format!("$ cuready {args}\n{}", said(args))).join("\n");
    insta::with_settings!({ snapshot_path => "transcripts", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("find-conflicts", transcript);
    });
}

#[test]
fn a_frozen_list_is_offered_the_same_release_without_its_libraries() {
    let pypi = pypi!([
        "torch 2.11.0 | 75 90 | triton==3.6",
        "torch 2.11.0+cu126 | 60 75 | triton==3.5",
        "triton 3.5",
        "triton 3.6",
    ]);
    pypi.put("requirements.txt", "torch==2.11.0\ntriton==3.6\n");
    let fix =
        &pypi.run("find -r requirements.txt --gpu p100 --json").json()["findings"][0]["fixes"][0];
    let expected = "pip install torch==2.11.0+cu126 --index-url http://$MAKERS/cu126";
    assert_eq!(pypi.shown(text(&fix["command"])), expected);
}

#[test]
fn a_set_that_runs_only_in_part_is_offered_as_such() {
    let pypi = pypi!(["six 1.0"]);
    let (file, _) = crate::pypi::wheel("kit 1.0 | 75");
    let library = cuready_fixtures::library(&[(5, "60 75"), (20, "75")]);
    let metadata = b"Metadata-Version: 2.1\nName: kit\nVersion: 1.0\n";
    let members = [("kit/k.so", &library[..]), ("kit-1.0.dist-info/METADATA", metadata)];
    pypi.server.publish(&file, cuready_fixtures::wheel("kit", &members), json!({}));
    let search = pypi.run("find kit six --gpu p100");
    let offer = "(partial): some of its kernels will fail\n  pip install kit==1.0 six==1.0\n";
    assert!(search.status == 1 && search.stdout.ends_with(offer), "{}", search.stdout);
}

#[test]
fn source_code_is_never_built_and_does_not_send_the_search_back() {
    let pypi = pypi!(["kit 1.0 | 75", "kit 2.0 | 75 | parser>=4"]);
    let marker = pypi.home().join("built");
    let script = format!("open({:?}, 'w')", marker.to_str().unwrap());
    let source = cuready_fixtures::gz(&tar(&[("parser-4.9/setup.py", script.as_bytes())]));
    pypi.server.publish("parser-4.9.tar.gz", source, json!({}));
    pypi.put("project/setup.py", &script);
    pypi.put("requirements.txt", "kit\n-e ./project\n");
    let search = pypi.run("find -r requirements.txt --gpu t4");
    assert!(
        search.stdout.ends_with("pip install -r requirements.txt kit==2.0\n"),
        "{}",
        search.stdout
    );
    assert!(
        search.stdout.contains("parser==4.9: it has no wheel")
            && search.stdout.contains("./project: it is")
    );
    assert!(!marker.exists());
}

#[test]
fn the_installers_settings_are_obeyed() {
    let pypi = pypi!(["kit 1.0 | 75", "kit 2.0 | 75", "kit 3.0rc1 | 75", "six 1.0"]);
    pypi.put("limits.txt", "kit<2\n");
    for (name, value, version) in [
        ("PIP_CONSTRAINT", "limits.txt", "1.0"),
        ("UV_CONSTRAINT", "limits.txt", "1.0"),
        ("PIP_PRE", "1", "3.0rc1"),
    ] {
        let with = |args: &str| run(pypi.command(args).env(name, value)).json();
        assert_eq!(
            with("find kit six --gpu t4 --json")["packages"][0]["version"],
            version,
            "{name}"
        );
        assert_eq!(
            with("scan pypi:kit --json")["targets"][0]["release"]["version"],
            version,
            "{name}"
        );
    }
    let (file, bytes) = crate::pypi::wheel("kit 0.5 | 75");
    cuready_fixtures::write_tree(pypi.home(), [(format!("house/{file}"), bytes)]);
    let mut offline = pypi.command("find kit --gpu t4 --json");
    offline.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", "house absent");
    assert_eq!(run(&mut offline).json()["install"], "pip install kit==0.5");
}

#[test]
fn no_password_is_shown_or_written() {
    let pypi = pypi!(TORCH);
    pypi.put("requirements.txt", "--index-url http://bob:hunter2@$HOST/simple\ntorchvision\n");
    let search = pypi.run("find -r requirements.txt --gpu v100 -o pins.txt --json --verbose");
    let pins = String::from_utf8(pypi.server.home.read("pins.txt")).unwrap();
    assert!(pins.ends_with("\ntorch==2.10.0\ntorchvision==0.25.0\n"), "{pins}");
    assert!(![search.stdout, search.stderr, pins].concat().contains("hunter2"));
    let requests = &pypi.server.state().requests;
    assert!(requests.iter().any(|request| request.to_lowercase().contains("authorization")));
}

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let pypi = pypi!(TORCH);
    pypi.put("requirements.txt", "torch\n");
    pypi.put("bad.txt", "torch\n\ntorchvision=0.25\n");
    pypi.put("pins.txt", "kept");
    for (args, status, why) in [
        ("-r bad.txt -o pins.txt", 2, "bad.txt:3: "),
        ("-r absent.txt", 2, "absent.txt"),
        ("requirements.txt", 2, "put -r before it"),
        ("a_>1", 2, "expected a package's name"),
        ("torch[b-] six", 2, "expected a package's name"),
        ("-r requirements.txt -o ./requirements.txt", 2, "that is the input"),
        ("-r requirements.txt -o absent/pins.txt", 2, "cannot be written"),
        ("torch torchvision --python any", 2, "name it with --python"),
        ("torch>3 torchvision -o pins.txt", 1, ""),
    ] {
        let search = pypi.run(&format!("find {args} --gpu t4"));
        assert!(
            search.status == status && search.stderr.contains(why),
            "{args}: {}",
            search.stderr
        );
    }
    assert_eq!(pypi.server.home.read("pins.txt"), b"kept");
}

#[test]
fn without_uv_one_package_is_still_answered() {
    let pypi = pypi!(TORCH);
    let without = |args: &str| run(pypi.command(args).env_remove("CUREADY_UV").env("PATH", ""));
    let several = without("find torch torchvision --gpu v100");
    assert!(several.status == 2 && several.stderr.contains("pip install uv"), "{}", several.stderr);
    let one = without("find torchvision --gpu v100 --json");
    assert_eq!(one.json()["install"], "pip install torchvision==0.25.0");
    assert_eq!(one.findings(), ["note unknown"]);
}

#[test]
fn the_table_answers_only_for_the_very_wheels_that_it_was_made_from() {
    let server = crate::mock_index::MockIndex::new();
    let rows = include_str!("../../../cuready-releases/data/xgboost.jsonl").lines();
    for row in rows.map(|row| serde_json::from_str::<serde_json::Value>(row).unwrap()) {
        let hashes = json!({"hashes": {"sha256": format!("{:0<64}", text(&row["hashes"][0]))}});
        server.publish(text(&row["wheel"]), b"never fetched".to_vec(), hashes);
    }
    let version = || {
        server.run("find xgboost --gpu p100 --driver 580 --json").json()["release"]["version"]
            .clone()
    };
    assert_eq!((version(), server.state().sent), (json!("3.2.0"), 0));

    let server = crate::mock_index::MockIndex::new();
    let (file, bytes) = crate::pypi::wheel("xgboost 3.2.0 | 90");
    server.publish(&file, bytes, json!({}));
    assert!(server.run("find xgboost --gpu p100 --driver 580 --json").json()["release"].is_null());
}
