//! The exact install for a package of the table of releases. The environments are made of its rows.

use cuready_arch::{Driver, Gpu};
use cuready_diagnose::program::{Programs, Question, is_search};
use cuready_finding::{Finding, Severity};
use cuready_model::inventory::{Binary, Inventory};

/// The packages, each written as `name version`, installed for this Python. A label on a version
/// changes only its name.
pub fn installed(python: &str, packages: &[&str]) -> Inventory {
    let site = format!("/env/lib/python{python}/site-packages/");
    let mut all = Inventory::default();
    for package in packages {
        let (name, version) = package.split_once(' ').unwrap();
        let mut releases = cuready_releases::of(name).iter();
        let row = releases.find(|release| version.split('+').next() == Some(&release.version));
        let mut row = row.unwrap_or_else(|| panic!("the table lacks {package}")).clone();
        row.version = version.to_owned();
        all.absorb(row.inventory_of(&site));
    }
    Inventory { target: packages[0].split(' ').next().unwrap().to_owned(), ..all }
}

pub fn findings(inventory: &Inventory, gpus: &[&str], driver: &str) -> Vec<Finding> {
    let gpus: Vec<Gpu> = gpus.iter().map(|gpu| gpu.parse().unwrap()).collect();
    let driver: Driver = driver.parse().unwrap();
    let question = Question { gpus: &gpus, driver: Some(&driver), ..Question::default() };
    Programs::new(std::slice::from_ref(inventory)).answer(&question).findings
}

/// The first command of each error.
fn first_commands(python: &str, packages: &[&str], gpus: &[&str], driver: &str) -> Vec<String> {
    let findings = findings(&installed(python, packages), gpus, driver);
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
    errors.map(|finding| finding.fixes[0].command.clone().unwrap_or_default()).collect()
}

#[test]
fn one_command_mends_a_package_with_its_torch_and_companions() {
    let stack = ["vllm 0.36.0", "torch 2.14.1", "torchvision 0.29.2", "torchaudio 2.11.1"];
    assert_eq!(
        first_commands("3.12", &stack, &["H100"], "550"),
        ["pip install vllm==0.19.1 torch==2.10.0 torchvision==0.25.0 torchaudio==2.10.0"; 4]
    );
}

#[test]
fn a_torch_that_runs_is_kept() {
    assert_eq!(
        first_commands("3.12", &["bitsandbytes 0.51.0", "torch 2.7.1"], &["GTX 980"], "580"),
        ["pip install bitsandbytes==0.47.0"]
    );
    // A newer xformers would run too, but with another torch.
    assert_eq!(
        first_commands("3.12", &["xformers 0.0.30", "torch 2.9.1"], &["RTX 5090"], "580"),
        ["pip install xformers==0.0.33.post2"]
    );
}

#[test]
fn the_release_suits_every_gpu_and_the_python() {
    let vllm = ["vllm 0.8.5.post1", "torch 2.6.0"];
    let first = |python, gpus: &[&str]| first_commands(python, &vllm, gpus, "580").remove(0);
    assert_eq!(first("3.12", &["RTX 5090"]), "pip install vllm==0.34.0 torch==2.14.0");
    assert_eq!(first("3.10", &["RTX 5090"]), "pip install vllm==0.31.0 torch==2.13.0");
    assert_eq!(first("3.12", &["RTX 5090", "V100"]), "pip install vllm==0.19.1 torch==2.10.0");
}

#[test]
fn another_build_of_the_pinned_torch_is_removed_first() {
    let stack = ["vllm 0.36.0", "torch 2.10.0+cu130"];
    let mut inventory = installed("3.12", &stack);
    let cuda_13 = &cuready_releases::of("torch")[0].inventory().binaries;
    let torch = inventory.distributions.last().cloned();
    inventory.binaries.retain(|binary| binary.package != torch);
    inventory
        .binaries
        .extend(cuda_13.iter().cloned().map(|binary| Binary { package: torch.clone(), ..binary }));
    assert_eq!(
        findings(&inventory, &["H100"], "550")[0].fixes[0].command.as_deref(),
        Some("pip uninstall torch && pip install vllm==0.19.1 torch==2.10.0")
    );
}

#[test]
fn a_companion_follows_its_torch() {
    let index = "--index-url https://download.pytorch.org/whl/cu126";
    assert_eq!(
        first_commands("3.12", &["torchvision 0.28.0", "torch 2.13.0"], &["V100"], "580"),
        vec![format!("pip install torch==2.13.0+cu126 torchvision==0.28.0+cu126 {index}"); 2]
    );
    assert_eq!(
        first_commands("3.12", &["torchvision 0.24.1", "torch 2.7.1+cu126"], &["GTX 1080"], "580"),
        [format!("pip install torchvision==0.22.1+cu126 torch==2.7.1+cu126 {index}")]
    );
}

#[test]
fn torchaudios_last_patch_is_not_advised_for_a_torch_that_lacks_its_symbols() {
    let index = "--index-url https://download.pytorch.org/whl/cu126";
    assert_eq!(
        first_commands("3.12", &["torchaudio 2.11.1", "torch 2.12.1"], &["V100"], "580")[0],
        format!("pip install torch==2.12.1+cu126 'torchaudio==2.11.0.*' {index}")
    );
}

#[test]
fn the_text_says_what_the_command_leaves_to_do() {
    let text = |python, packages: &[&str], gpu, driver| {
        findings(&installed(python, packages), &[gpu], driver)[0].fixes[0].text.clone()
    };
    assert_eq!(
        text("3.13", &["ctranslate2 4.9.5"], "T4", "470"),
        "Install ctranslate2 3.24.0, which runs here; it needs the libraries of CUDA 11; \
         if it has no wheel for Python 3.13, use Python 3.12"
    );
    let stack = ["vllm 0.8.5.post1", "torch 2.6.0", "xformers 0.0.29.post3"];
    let text = text("3.12", &stack, "RTX 5090", "580");
    assert!(text.ends_with("you will then need another release of xformers too"), "{text}");
}

#[test]
fn no_search_is_advised_where_every_known_release_fails() {
    let vllm = installed("3.12", &["vllm 0.10.2"]);
    let finding = &findings(&vllm, &["GTX 1080"], "580")[0];
    assert!(finding.evidence.last().unwrap().starts_with("none of the releases of vllm"));
    assert!(!finding.fixes.iter().any(|fix| is_search(&fix.action)), "{finding:?}");
    // Some release would run with another Python, which a search can show.
    let vllm = installed("3.14", &["vllm 0.36.0"]);
    let finding = &findings(&vllm, &["H100"], "550")[0];
    assert!(finding.fixes.iter().any(|fix| is_search(&fix.action)), "{finding:?}");
}

#[test]
fn wheels_for_x86_are_not_advised_for_arm_or_in_place_of_condas() {
    let advises_release = |inventory: &Inventory, gpu| {
        findings(inventory, &[gpu], "550")[0].fixes[0].text.starts_with("Install vllm")
    };
    let mut vllm = installed("3.12", &["vllm 0.36.0"]);
    assert!(advises_release(&vllm, "H100") && !advises_release(&vllm, "GH200"));
    vllm.metadata.values_mut().for_each(|metadata| metadata.installer = Some("conda".to_owned()));
    assert!(!advises_release(&vllm, "H100"));
}
