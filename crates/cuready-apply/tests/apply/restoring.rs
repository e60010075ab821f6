//! What a restore puts back, and what it leaves alone.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};

use cuready_apply::Error;
use cuready_fixtures::write_tree;

use crate::support::{LARGE, SITE, Sandbox, Tree, set_mode, upgrade_by_hand};

#[test]
fn dropping_a_transaction_restores_the_very_same_files() {
    let sandbox = Sandbox::fake();
    fs::write(sandbox.site.join(OsStr::from_bytes(b"not \xff utf-8\n")), "odd").unwrap();
    fs::create_dir(sandbox.site.join("empty")).unwrap();
    symlink("nowhere", sandbox.prefix.join("bin/dangling")).unwrap();
    let inode = || sandbox.site.join("old/__init__.py").metadata().unwrap().ino();
    let (before, inode_before) = (Tree::of(&sandbox.prefix), inode());
    let transaction = sandbox.environment().begin().unwrap();
    for folder in ["bin", "lib"] {
        fs::remove_dir_all(sandbox.prefix.join(folder)).unwrap();
    }
    drop(transaction);
    Tree::of(&sandbox.prefix).assert_same(&before, "after the drop");
    assert_eq!(inode(), inode_before);
}

#[test]
fn new_packages_are_deleted_and_other_new_files_are_set_aside() {
    let sandbox = Sandbox::fake();
    let before = Tree::of(&sandbox.prefix);
    let transaction = sandbox.environment().begin().unwrap();
    upgrade_by_hand(&sandbox.prefix);
    write_tree(&sandbox.site, [("mine.py", "my work"), ("__pycache__/mine.pyc", "cache")]);
    let aside = Tree::of(&transaction.restore().unwrap().set_aside.unwrap());
    assert!(aside.has_content("my work") && aside.has_content("in place"));
    assert!(!["new", "cache", "edited"].iter().any(|text| aside.has_content(text)));
    Tree::of(&sandbox.prefix).without_set_aside().assert_same(&before, "after the restore");
}

#[test]
fn modes_are_restored_and_read_only_folders_are_no_obstacle() {
    let sandbox = Sandbox::fake();
    let before = Tree::of(&sandbox.prefix);
    let transaction = sandbox.environment().begin().unwrap();
    fs::remove_file(sandbox.site.join("old/large.so")).unwrap();
    write_tree(&sandbox.site, [("new/file", "")]);
    for (path, mode) in [("old", 0o500), ("new", 0o000), ("easy.pth", 0o400)] {
        set_mode(&sandbox.site.join(path), mode);
    }
    assert!(transaction.restore().unwrap().is_exact());
    Tree::of(&sandbox.prefix).without_set_aside().assert_same(&before, "after the restore");
}

#[test]
fn a_large_file_that_was_overwritten_in_place_is_reported() {
    let sandbox = Sandbox::fake();
    let large = sandbox.site.join("old/large.so");
    let transaction = sandbox.environment().begin().unwrap();
    fs::write(&large, vec![2; LARGE + 1]).unwrap();
    let restored = transaction.restore().unwrap();
    assert!(!restored.is_exact());
    assert_eq!(restored.not_restored, [large]);
}

#[test]
fn a_folder_that_became_a_link_is_not_followed() {
    let sandbox = Sandbox::fake();
    write_tree(&sandbox.root, [("source/__init__.py", "source"), ("source/other.py", "")]);
    let before = Tree::of(&sandbox.root.join("source"));
    let transaction = sandbox.environment().begin().unwrap();
    fs::remove_dir_all(sandbox.site.join("old")).unwrap();
    symlink(sandbox.root.join("source"), sandbox.site.join("old")).unwrap();
    assert!(transaction.restore().unwrap().is_exact());
    assert_eq!(fs::read(sandbox.site.join("old/__init__.py")).unwrap(), b"edited");
    Tree::of(&sandbox.root.join("source")).assert_same(&before, "behind the link");
}

#[test]
fn a_project_in_the_environments_folder_is_not_rolled_back() {
    let sandbox = Sandbox::fake();
    let project = ["train.py", "src/model.py", "lib/helper.py"];
    write_tree(&sandbox.prefix, project.map(|path| (path, "first")));
    write_tree(&sandbox.prefix, [("README.md", "mine")]);
    let before = Tree::of(&sandbox.prefix);
    let transaction = sandbox.environment().begin().unwrap();
    write_tree(&sandbox.prefix, project.map(|path| (path, "the second")));
    write_tree(&sandbox.prefix, [("results/1.csv", ""), ("lib/new.py", "")]);
    // A wheel's data files.
    write_tree(
        &sandbox.prefix,
        [("README.md", "theirs"), ("src/theirs/data", ""), ("lib/x.so", "")],
    );
    let record = "../../../README.md,,\n../../../src/theirs/data,,\n../../../lib/x.so,,\n\
        ../../../src,,\nnew.dist-info/RECORD,,\n";
    write_tree(&sandbox.site, [("new.dist-info/RECORD", record)]);
    let aside = transaction.restore().unwrap().set_aside.unwrap();
    assert_eq!(
        before.differences(&Tree::of(&sandbox.prefix).without_set_aside()),
        ["lib/helper.py", "src/model.py", "train.py", "lib/new.py", "results", "results/1.csv"]
    );
    assert_eq!(fs::read(aside.join("1/before/train.py")).unwrap(), b"first");
}

#[test]
fn condas_other_environments_and_its_cache_are_left_alone() {
    let sandbox = Sandbox::empty();
    let record = r#"{"files": ["shell/hook", "lib/libz.so"]}"#;
    let files = ["conda-meta/history", "shell/hook", "lib/libz.so", "envs/a/file", "pkgs/a/file"];
    write_tree(&sandbox.prefix, files.map(|path| (path, "first")));
    write_tree(&sandbox.prefix, [("conda-meta/z.json", record)]);
    let before = Tree::of(&sandbox.prefix);
    let transaction = sandbox.environment().begin().unwrap();
    fs::remove_dir_all(sandbox.prefix.join("shell")).unwrap();
    let files = ["conda-meta/history", "envs/a/file", "pkgs/b", "nsight/bin/ncu"];
    write_tree(&sandbox.prefix, files.map(|path| (path, "the second")));
    write_tree(&sandbox.prefix, [("conda-meta/nsight.json", r#"{"files": ["nsight/bin/ncu"]}"#)]);
    assert_eq!(transaction.restore().unwrap().set_aside, None);
    assert_eq!(before.differences(&Tree::of(&sandbox.prefix)), ["envs/a/file", "pkgs/b"]);
}

#[test]
fn packages_that_are_linked_from_outside_are_refused() {
    for folder in ["lib", SITE, &format!("{SITE}/old")] {
        let sandbox = Sandbox::fake();
        fs::rename(sandbox.prefix.join(folder), sandbox.root.join("moved")).unwrap();
        symlink(sandbox.root.join("moved"), sandbox.prefix.join(folder)).unwrap();
        let before = Tree::of(&sandbox.root);
        let result = sandbox.environment().begin();
        assert!(matches!(result, Err(Error::LeadsOutside { .. })), "{folder}");
        Tree::of(&sandbox.root).assert_same(&before, folder);
    }
}
