//! When NVIDIA's forward-compatibility package is offered in place of a newer driver.

use cuready_finding::Action;

use crate::releases::{findings, installed};

/// The position and the name of the package among the first finding's fixes.
fn offered(package: &str, gpus: &[&str], driver: &str) -> Option<(usize, String)> {
    let findings = findings(&installed("3.12", &[package]), gpus, driver);
    findings[0].fixes.iter().enumerate().find_map(|(at, fix)| match &fix.action {
        Action::Install(install) if install.packages[0].name.starts_with("cuda-compat") => {
            Some((at, install.packages[0].name.clone()))
        }
        _ => None,
    })
}

#[test]
fn it_follows_another_build_and_the_driver() {
    for gpu in ["T4", "NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3", "L40S", "A10G"] {
        let offered = offered("torch 2.14.1", &[gpu], "550");
        assert_eq!(offered, Some((2, "cuda-compat-13-0".to_owned())), "{gpu}");
    }
    assert_eq!(offered("torch 2.9.1", &["V100"], "470").unwrap().1, "cuda-compat-12-8");
    assert_eq!(offered("torch 2.9.1", &["A100"], "515").unwrap().1, "cuda-compat-12-0");
}

#[test]
fn other_gpus_do_not_get_it() {
    let cases: [&[&str]; 6] = [
        &["RTX 4090"],
        &["RTX A6000"],
        &["T400"],
        &["sm_90"],
        &["H100", "RTX 3090"],
        // The kernel module of this driver does not know it.
        &["B200"],
    ];
    for gpus in cases {
        assert_eq!(offered("torch 2.14.1", gpus, "550"), None, "{gpus:?}");
    }
}

#[test]
fn branches_that_it_does_not_list_do_not_get_it() {
    for driver in ["470", "525", "545", "555", "560"] {
        assert_eq!(offered("torch 2.14.1", &["A100"], driver), None, "{driver}");
    }
}
