//! How the driver was installed, which decides the commands that can safely change it.

use cuready_loader::Root;
use cuready_model::host::{Deb, Installation};
use regex_lite::Regex;

use crate::field;

/// The names of the packages that hold or build the kernel module on Debian and Ubuntu. The groups
/// are the branch and the `-server` flavour.
const MODULE_PACKAGE: &str = concat!(
    r"^(?:nvidia-(?:driver|dkms|kernel-common|kernel-source|tesla|legacy)",
    r"|nvidia-(?:open-)?kernel(?:-open)?-dkms)",
    r"(?:-(\d{3})(?:xx)?(-server)?)?(?:-open|-kernel-dkms)?$"
);

/// Where DKMS keeps its certificate on Ubuntu, and where it does elsewhere.
const DKMS_CERTIFICATES: [&str; 2] = ["/var/lib/shim-signed/mok/MOK.der", "/var/lib/dkms/mok.pub"];
const AKMODS_CERTIFICATE: &str = "/etc/pki/akmods/certs/public_key.der";

/// The name, the upstream version and the whole entry of each installed `nvidia*` package in dpkg's status.
pub fn installed_debs(status: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    status.split("\n\n").filter_map(|entry| {
        let name = field(entry, "Package:").filter(|name| name.starts_with("nvidia"))?;
        field(entry, "Status:").filter(|status| status.ends_with(" installed"))?;
        let without_epoch = field(entry, "Version:")?.rsplit(':').next()?;
        Some((name, without_epoch.split(['-', '+', '~']).next()?, entry))
    })
}

pub(super) fn read(root: &Root, dpkg_status: &str) -> Installation {
    let pattern = Regex::new(MODULE_PACKAGE).expect("the pattern is valid");
    let debs = installed_debs(dpkg_status).filter_map(|(name, version, entry)| {
        let parts = pattern.captures(name)?;
        Some(Deb {
            version: version.to_owned().into(),
            branch: parts.get(1).and_then(|branch| branch.as_str().parse().ok()),
            is_server: parts.get(2).is_some(),
            is_from_ubuntu: field(entry, "Maintainer:").is_some_and(|by| by.contains("Ubuntu")),
        })
    });
    let has = |folder, prefix| root.list(folder).iter().any(|name| name.starts_with(prefix));
    let has_akmods = has("usr/src/akmods", "nvidia");
    let certificate = match has_akmods {
        // Only root and the akmods group may look into its folder.
        true => Some(AKMODS_CERTIFICATE),
        false => DKMS_CERTIFICATES.into_iter().find(|path| root.exists(path)),
    };
    Installation {
        debs: debs.collect(),
        has_runfile: root.exists("usr/bin/nvidia-uninstall"),
        has_dkms: has("var/lib/dkms", "nvidia"),
        has_akmods,
        has_nvidia_repository: has("etc/yum.repos.d", "cuda"),
        is_image_based: root.exists("run/ostree-booted"),
        signing_certificate: certificate.map(str::to_owned),
    }
}
