//! The compatibility rules, and the names that users type.

use cuready_arch::*;

fn image(name: &str, kind: ImageKind) -> Image {
    Image { target: Target::parse(name).unwrap(), kind, compression: Compression::None }
}

fn sass(name: &str) -> Image {
    image(name, ImageKind::Sass { toolkit: None })
}

fn ptx(name: &str, isa: &str) -> Image {
    image(name, ImageKind::Ptx(PtxVersion::parse(isa).unwrap()))
}

fn runs_on(image: Image) -> Vec<u32> {
    let runs = |gpu: &Capability| fit(&image, *gpu, None) <= Fit::Jit;
    Capability::known().filter(runs).map(|gpu| gpu.0).collect()
}

#[test]
fn machine_code_stays_in_its_major_version_and_off_older_jetsons() {
    assert_eq!(runs_on(sass("30")), [30, 35, 37]);
    assert_eq!(runs_on(sass("50")), [50, 52]);
    assert_eq!(runs_on(sass("53")), [53]);
    assert_eq!(runs_on(sass("80")), [80, 86, 87, 88, 89]);
    assert_eq!(runs_on(sass("87")), [87]);
    assert_eq!(runs_on(sass("100")), [100, 103, 107]);
}

#[test]
fn orin_takes_discrete_machine_code_from_cuda_13_2() {
    let on_orin = |target, cuda: &str| {
        fit(&sass(target), Capability::ORIN, Some(cuda.parse::<Driver>().unwrap().branch()))
    };
    for target in ["80", "86"] {
        assert_eq!(on_orin(target, "cuda12.6"), Fit::No(Misfit::OtherGpu));
        assert_eq!(on_orin(target, "cuda13.2"), Fit::Native);
    }
    assert_eq!(on_orin("87", "cuda12.6"), Fit::Native);
    assert_eq!(on_orin("89", "cuda13.2"), Fit::No(Misfit::OtherGpu));
    assert_eq!(oldest_driver_on(&sass("80"), Capability::ORIN), Branch(595));
    assert_eq!(select(&[sass("80"), sass("87")], Capability::ORIN, None).unwrap().0, &sass("87"));
}

#[test]
fn some_gpus_come_only_with_an_arm_processor() {
    let is_arm_only = |name: &str| name.parse::<Gpu>().unwrap().is_arm_only();
    for name in ["GB10", "12.1", "Orin Nano", "Thor", "NVIDIA GH200 480GB", "GB200", "GB300"] {
        assert!(is_arm_only(name), "{name}");
    }
    for name in ["H200", "9.0", "B200", "B300", "RTX 5090", "T4"] {
        assert!(!is_arm_only(name), "{name}");
    }
}

#[test]
fn suffixes_narrow_machine_code_and_ptx_alike() {
    for (target, gpus) in [
        ("90a", &[90][..]),
        ("100a", &[100]),
        ("100f", &[100, 103, 107]),
        ("103f", &[103, 107]),
        ("120f", &[120, 121]),
        ("121f", &[121]),
    ] {
        assert_eq!(runs_on(sass(target)), gpus, "sm_{target}");
        assert_eq!(runs_on(ptx(target, "8.8")), gpus, "compute_{target}");
    }
}

#[test]
fn thor_has_two_names() {
    assert_eq!(runs_on(sass("101")), [101]);
    assert_eq!(fit(&sass("101"), Capability(110), None), Fit::Unknown);
    assert_eq!(runs_on(ptx("101a", "8.7")), [101, 110]);
}

#[test]
fn ptx_needs_a_driver_that_knows_its_isa() {
    let judge = |isa, driver| fit(&ptx("86", isa), Capability(90), Some(Branch(driver)));
    assert_eq!(judge("8.2", 525), Fit::No(Misfit::PtxTooNew(Branch(535))));
    assert_eq!(judge("8.2", 535), Fit::Jit);
    assert_eq!(judge("8.5", 555), Fit::Jit);
    assert_eq!(judge("9.9", 620), Fit::No(Misfit::PtxTooNew(Branch::FUTURE)));
    assert_eq!(judge("9.9", 700), Fit::Unknown);
    assert_eq!(Branch::FUTURE.or_newer(), "a driver newer than 620");
}

#[test]
fn kepler_never_gets_past_isa_7_4() {
    assert_eq!(fit(&ptx("35", "7.4"), Capability(35), None), Fit::Jit);
    assert_eq!(
        fit(&ptx("35", "7.8"), Capability(35), None),
        Fit::No(Misfit::PtxTooNew(Branch(520)))
    );
}

#[test]
fn zstd_and_the_toolkit_set_a_floor() {
    let judge = |image, driver| fit(&image, Capability(80), Some(Branch(driver)));
    let zstd = Image { compression: Compression::Zstd, ..sass("80") };
    assert_eq!(judge(zstd, 545), Fit::No(Misfit::DriverTooOld(Branch(550))));
    assert_eq!(judge(zstd, 550), Fit::Native);
    let newer = image("80", ImageKind::Sass { toolkit: Some(CudaVersion::new(13, 5)) });
    assert_eq!(judge(newer, 575), Fit::No(Misfit::DriverTooOld(Branch(580))));
    assert_eq!(judge(newer, 580), Fit::Native);
}

#[test]
fn other_kinds_never_count_as_running() {
    assert_eq!(fit(&image("90", ImageKind::Lto), Capability(90), None), Fit::No(Misfit::NotLinked));
    assert_eq!(fit(&image("90", ImageKind::Other(64)), Capability(90), None), Fit::Unknown);
    assert_eq!(
        fit(&image("100", ImageKind::Tile), Capability(90), None),
        Fit::No(Misfit::OtherGpu)
    );
}

#[test]
fn gpus_are_read_as_people_type_them() {
    for (text, capability) in [
        ("sm_86", 86),
        ("8.6", 86),
        ("86", 86),
        ("SM90a", 90),
        ("12.0", 120),
        ("130", 130),
        ("GTX 680", 30),
        ("680", 30),
        ("gt 750m", 30),
        ("GTX 750", 50),
        ("rtx5090", 120),
        ("1080ti", 61),
        ("A100-SXM4-40GB", 80),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", 80),
        ("Tesla A100", 80),
        ("A10", 86),
        ("NVIDIA A10-24Q", 86),
        ("NVIDIA H100 80GB HBM3", 90),
        ("H100 80 GB", 90),
        ("NVIDIA GH200 480GB", 90),
        ("Tesla V100-PCIE-16GB", 70),
        ("NVIDIA GeForce RTX 2070 with Max-Q Design", 75),
        ("NVIDIA GeForce RTX 4060 Laptop GPU", 89),
        ("Quadro RTX 6000", 75),
        ("NVIDIA RTX 6000 Ada Generation", 89),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", 120),
        ("Quadro 4000", 20),
        ("a6000", 86),
        ("TITAN X (Pascal)", 61),
        ("GeForce GTX TITAN X", 52),
        ("Jetson Nano", 53),
        ("jetson orin nano", 87),
        ("Xavier", 72),
        ("NVIDIA Thor", 110),
        ("GB10", 121),
        ("NVIDIA A800 40GB Active", 80),
        ("NVIDIA A100-PG509-200", 80),
        ("NVIDIA H100XM-80C", 90),
        ("GRID A100DX-1-10CME", 80),
        ("NVIDIA L40-48", 89),
        ("NVIDIA B300X-269C", 103),
        ("NVIDIA RTX Pro 6000 Blackwell DC-1-2Q", 120),
    ] {
        let gpu: Gpu = text.parse().unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(gpu.capability, Capability(capability), "{text}");
    }
}

#[test]
fn doubtful_names_get_candidates() {
    for (text, expected) in [
        ("RTX 6000", "RTX 6000 Ada (sm_89)"),
        ("titan x", "TITAN X (Pascal) (sm_61)"),
        ("GT 730", "GeForce GT 730 (sm_21)"),
        ("rtx 4099", "GeForce RTX 4090 (sm_89)"),
        ("8.5", "Ampere (sm_86)"),
        ("", "compute capability"),
    ] {
        let message = text.parse::<Gpu>().unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn drivers_are_read_by_version_or_release() {
    for text in ["470.42.01", "470", "R470", "cuda11.4", "CUDA 11.4", "11.4"] {
        assert_eq!(text.parse::<Driver>().unwrap().branch(), Branch(470), "{text}");
    }
    for text in ["", "new", "cuda", "47", "470.x", "cuda470"] {
        assert!(text.parse::<Driver>().is_err(), "{text}");
    }
    let dropped = |text: &str, gpu| text.parse::<Driver>().unwrap().has_dropped(Capability(gpu));
    assert!(dropped("495", 35) && dropped("590", 70) && dropped("700", 70));
    assert!(!dropped("474.44", 35) && !dropped("582", 70) && !dropped("700", 75));
}

#[test]
fn data_centre_gpus_are_told_by_the_names_that_drivers_report() {
    let is_data_centre = |name: &str| {
        cuready_arch::Gpu { name: Some(name.to_owned()), capability: Capability(80) }
            .is_data_centre()
    };
    for name in
        ["Tesla V100-SXM2-16GB", "NVIDIA A100-SXM4-40GB MIG 1g.5gb", "NVIDIA L4", "NVIDIA H200"]
    {
        assert!(is_data_centre(name), "{name}");
    }
    for name in [
        "NVIDIA GeForce RTX 4090",
        "NVIDIA RTX A2000",
        "NVIDIA T400 4GB",
        "NVIDIA A800 40GB Active",
        "NVIDIA GB10",
        "Graphics Device",
    ] {
        assert!(!is_data_centre(name), "{name}");
    }
}
