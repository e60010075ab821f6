use cuready_fixtures::*;

use crate::{counts, kernels, names, scan, scan_path};

fn layers() -> Vec<Vec<u8>> {
    let k = &kernels()[..];
    vec![
        tar(&[
            ("lib/kept.so", k),
            ("lib/deleted.so", k),
            ("lib/linked.so => lib/deleted.so", b""),
            ("lib/replaced.so", k),
            ("lib/now-a-link.so", k),
            ("gone/deep/inside.so", k),
            ("gone-not/sibling.so", k),
            ("opaque/old.so", k),
            ("tmp/broken.zip", b"PK\x03\x04"),
            ("tmp/a.whl", &wheel("a", &[("nested.so", k)])),
        ]),
        vec![0; 1024],
        tar(&[
            ("lib/.wh.deleted.so", b""),
            ("lib/replaced.so", b"text"),
            ("lib/now-a-link.so -> kept.so", b""),
            (".wh.gone", b""),
            (".wh.tmp", b""),
            ("opaque/new.so", k),
            ("opaque/.wh..wh..opq", b""),
        ]),
    ]
}

const LEFT: [&str; 4] = ["kept.so", "linked.so", "new.so", "sibling.so"];

#[test]
fn later_layers_delete_and_replace() {
    let compressed: Vec<_> = layers().iter().map(|layer| gz(layer)).collect();
    for image in [
        tar_of(&docker_image(&layers())),
        gz(&tar_of(&docker_image(&layers()))),
        tar_of(&oci_image(&compressed)),
    ] {
        let inventory = scan(&image);
        assert_eq!(names(&inventory), LEFT);
        assert!(inventory.binaries.iter().all(|binary| binary.package.is_none()));
    }
}

#[test]
fn an_oci_layout_may_be_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    write_tree(
        folder.path(),
        oci_image(&layers().iter().map(|layer| zst(layer)).collect::<Vec<_>>()),
    );
    assert_eq!(names(&scan_path(folder.path())), LEFT);
}

#[test]
fn the_newest_copy_of_a_library_is_the_one_reported() {
    let layer = |words| tar(&[("lib/k.so", &library(&[(1, words)]))]);
    let inventory =
        scan(&tar_of(&docker_image(&[layer("70"), tar(&[("lib/.wh.k.so", b"")]), layer("90")])));
    assert_eq!(names(&inventory), ["k.so"]);
    assert_eq!(counts(&inventory.binaries[0].code.registered), "1 sm_90");
}

#[test]
fn a_repeated_layer_is_a_link_to_the_first() {
    let (adds, deletes) = (tar(&[("k.so", &kernels())]), tar(&[(".wh.k.so", b"")]));
    let manifest = br#"[{"Layers": ["a/layer.tar", "b/layer.tar", "c/layer.tar"]}]"#;
    let image = tar(&[
        ("a/layer.tar", &adds),
        ("b/layer.tar", &deletes),
        ("c/layer.tar -> ../a/layer.tar", b""),
        ("manifest.json", manifest),
    ]);
    assert_eq!(names(&scan(&image)), ["k.so"]);
}

#[test]
fn a_missing_layer_is_damage() {
    let mut files = oci_image(&layers());
    let (missing, _) = files.remove(2);
    let inventory = scan(&tar_of(&files));
    assert!(
        inventory.problems.iter().any(|problem| problem.path == format!("f!{missing}")),
        "{inventory:?}"
    );
}

#[test]
fn an_attestation_of_any_size_is_no_layer() {
    let mut files = oci_image(&[tar(&[("k.so", &kernels())])]);
    let index = r#"{"manifests": [{"digest": "sha256:ff"}, {"digest": "sha256:aa"}]}"#;
    let manifest =
        r#"{"layers": [{"mediaType": "application/vnd.in-toto+json", "digest": "sha256:bb"}]}"#;
    let sbom = format!(r#"{{"predicate": "{}"}}"#, "x".repeat(5 << 20));
    files.retain(|(name, _)| name != "index.json");
    let added = [("index.json", index), ("blobs/sha256/aa", manifest), ("blobs/sha256/bb", &sbom)];
    files.extend(added.map(|(name, text)| (name.to_owned(), text.into())));
    assert_eq!(names(&scan(&tar_of(&files))), ["k.so"]);
}
