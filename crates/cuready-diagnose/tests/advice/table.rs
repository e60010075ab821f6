//! The catalogue's builds against what the scanner found in the same releases on PyPI.

use std::collections::BTreeSet;

use cuready_arch::{Branch, Capability, Driver, Image, Target};
use cuready_catalogue::frameworks::{Build, Channel, FRAMEWORKS, Framework, TORCH, Wanted};
use cuready_catalogue::releases::release_numbers;
use cuready_diagnose::program::{Machine, Programs, Verdict};
use cuready_model::inventory::Inventory;
use cuready_releases::Release;

/// The releases in the table that are this build.
fn scanned(build: &Build) -> Vec<&'static Release> {
    let names = match (build.distribution(), build.channel) {
        // JAX's own wheel is pure Python, and its extra installs these.
        ("jax", Channel::PyPi) => {
            ["pjrt", "plugin"].map(|part| format!("jax-cuda{}-{part}", build.cuda.major)).into()
        }
        (name, Channel::PyPi | Channel::PyTorchIndex) => vec![name.to_owned()],
        _ => Vec::new(),
    };
    // PyPI has one of PyTorch's builds, which its requirements tell.
    let pins_cuda = |line: &String| {
        let pin = format!("=={}.", build.cuda);
        ["nvidia-cuda-runtime", "cuda-toolkit"].iter().any(|name| line.starts_with(name))
            && line.contains(&pin)
    };
    let is_build = |release: &&Release| {
        build.has_release(&release.version)
            && (build.channel == Channel::PyPi || release.requirements.iter().any(pins_cuda))
    };
    names.iter().flat_map(|name| cuready_releases::of(name)).filter(is_build).collect()
}

fn targets(wheel: &Inventory) -> BTreeSet<(Target, bool)> {
    let groups = wheel.binaries.iter().flat_map(|binary| binary.code.all());
    groups.flat_map(|group| &group.images).map(|image| (image.target, image.is_sass())).collect()
}

/// How the row of the catalogue and the scan of one release disagree.
fn disagreements(framework: &Framework, build: &Build, release: &Release) -> Vec<String> {
    let wheel = [release.inventory()];
    let (found, mut wrong) = (targets(&wheel[0]), Vec::new());
    if found.is_empty() {
        return wrong;
    }
    let programs = Programs::new(&wheel);
    for gpu in Capability::known() {
        let drivers = [470, 525, 550, 570, 580, 620].into_iter().filter(|driver| {
            gpu.first_driver() <= Some(Branch(*driver)) && !Branch(*driver).has_dropped(gpu)
        });
        for branch in drivers {
            let wanted = Wanted { gpus: &[gpu], driver: Some(Branch(branch)), ..Wanted::default() };
            if !framework.builds_that_run(wanted).any(|other| {
                std::ptr::eq(other.targets, build.targets)
                    && other.releases == build.releases
                    && other.cuda == build.cuda
            }) {
                continue;
            }
            let driver: Driver = branch.to_string().parse().unwrap();
            let machine = Machine { gpu, driver: Some(&driver), is_real: false };
            let verdict = programs.assess(machine)[0].verdict.unwrap();
            // `unknown` is for a wheel whose own code fits, and which compiles more at run time.
            if verdict > Verdict::Unknown {
                wrong.push(format!("is {} on {gpu} with driver {branch}", verdict.word()));
            }
        }
    }
    // Machine code shows only the oldest release that can have built it, and TensorFlow's PTX is
    // older than its toolkit's. So only what is newer than the row says is wrong.
    let toolkit = wheel[0].binaries.iter().filter_map(|binary| binary.traits.toolkit).max();
    if let Some(toolkit) =
        toolkit.filter(|toolkit| *toolkit > build.cuda && framework.name != TORCH.name)
    {
        wrong.push(format!("is built with CUDA {toolkit}"));
    }
    let promised = build.images().iter().find_map(Image::isa);
    let groups = wheel[0].binaries.iter().flat_map(|binary| &binary.code.registered);
    let isa = groups.flat_map(|group| &group.images).filter_map(Image::isa).max();
    if let Some((isa, _)) = isa.zip(promised).filter(|(isa, promised)| isa > promised) {
        wrong.push(format!("has PTX of ISA {isa}"));
    }
    // JAX's plug-in has only a few of its kernels, and compiles the rest.
    if framework.module != "jax" {
        let images = build.images().into_iter();
        let absent = images.filter(|image| !found.contains(&(image.target, image.is_sass())));
        wrong.extend(absent.map(|image| format!("has no {image}")));
    }
    let least = release.requires_python.as_deref().and_then(|text| text.split_once(">="));
    if let Some((_, least)) = least.filter(|_| release.version == build.releases.1)
        && release_numbers(least)[..2] > release_numbers(build.python)[..2]
    {
        wrong.push(format!("needs Python {least}"));
    }
    wrong
}

#[test]
fn each_build_agrees_with_the_scans_of_its_releases() {
    let (mut wrong, mut compared) = (Vec::new(), 0);
    for framework in FRAMEWORKS {
        for build in framework.builds {
            for release in scanned(build) {
                compared += 1;
                let faults = disagreements(framework, build, release);
                if !faults.is_empty() {
                    wrong.push(format!(
                        "{} {} {}",
                        release.name,
                        release.version,
                        faults.join(", ")
                    ));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(compared >= cuready_releases::of(TORCH.module).len(), "{compared} were compared");
}

#[test]
fn the_catalogue_has_the_build_of_each_torch_on_pypi() {
    let known: Vec<_> = TORCH.builds.iter().flat_map(scanned).map(|row| &row.version).collect();
    let all = cuready_releases::of(TORCH.module);
    assert!(all.len() > 10);
    for release in all {
        assert!(known.contains(&&release.version), "{}", release.version);
    }
}
