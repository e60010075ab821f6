//! Requests to one repository of a registry.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use cuready_http::{AttemptError, Client, Settings, variable};
use url::{Host, Url};

use crate::digest::Digest;
use crate::login::{Account, RegistryLogin};
use crate::reference::Reference;
use crate::{Error, Result};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";
/// The specification's limit on a manifest, which is ample for an image's configuration too.
const MAX_DOCUMENT: u64 = 4 << 20;

/// A repository, and a client that can log in to it.
pub struct Repository {
    pub client: Arc<Client>,
    reference: Reference,
    account: Arc<Account>,
    /// The registry's address, with no path.
    server: Url,
}

/// Whether the address is on this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The folder in which Docker or podman keeps further certificates for a registry.
fn certificates(host: &str) -> Option<PathBuf> {
    let of_user =
        [".docker", ".config/containers"].map(|name| Some(std::env::home_dir()?.join(name)));
    let of_system = ["/etc/docker", "/etc/containers"].map(PathBuf::from);
    let has_certificate = |folder: &PathBuf| {
        let mut files = folder.read_dir().into_iter().flatten().flatten();
        files.any(|file| file.path().extension().is_some_and(|ending| ending == "crt"))
    };
    let folders = of_user.into_iter().flatten().chain(of_system);
    folders.map(|folder| folder.join("certs.d").join(host)).find(has_certificate)
}

fn settings(reference: &Reference, server: &Url) -> Settings {
    let mut settings =
        Settings { certificates: certificates(&reference.host), ..Settings::default() };
    // As for Docker, a registry on this machine needs no valid certificate and takes no proxy.
    if is_loopback(server) {
        let host = server.host_str().unwrap_or_default();
        let direct = variable("no_proxy").or_else(|| variable("NO_PROXY")).unwrap_or_default();
        settings.proxy_variables.insert("no_proxy", format!("{direct},localhost,127.0.0.0/8,::1"));
        settings.trusted_hosts.push(host.to_owned());
    }
    settings
}

impl Repository {
    /// Prepares the requests. A registry on this machine is asked whether it speaks TLS, since only
    /// such a one may use plain HTTP.
    pub fn connect(reference: &Reference) -> Result<Self> {
        let address = |scheme| {
            let url = Url::parse(&format!("{scheme}://{}/", reference.server()));
            url.map_err(|_| Error::BadReference("the registry's name or port is not valid"))
        };
        let secure = address("https")?;
        let new_client = || Client::new(settings(reference, &secure), None);
        let token_client = new_client();
        let is_plain = is_loopback(&secure) && token_client.get(&secure, &[]).is_err();
        let server = if is_plain { address("http")? } else { secure.clone() };
        let account = Arc::new(Account::new(reference));
        let login =
            RegistryLogin { account: Arc::clone(&account), registry: server.clone(), token_client };
        let client = Arc::new(new_client().with_login(login));
        Ok(Self { client, reference: reference.clone(), account, server })
    }

    fn url(&self, kind: &str, name: &str) -> Url {
        let mut url = self.server.clone();
        url.set_path(&format!("/v2/{}/{kind}/{name}", self.reference.repository));
        url
    }

    /// The address of a layer or a configuration.
    pub fn blob_url(&self, digest: &Digest) -> Url {
        self.url("blobs", digest.as_str())
    }

    /// The manifest or the index that a tag names, and its digest.
    pub fn tagged_manifest(&self, tag: &str) -> Result<(Vec<u8>, Digest)> {
        let missing = self.not_found(format!(":{tag}"));
        self.document(&self.url("manifests", tag), None, missing)
    }

    /// The manifest or the index with this digest.
    pub fn manifest(&self, digest: &Digest) -> Result<Vec<u8>> {
        let missing = self.not_found(format!("@{digest}"));
        Ok(self.document(&self.url("manifests", digest.as_str()), Some(digest), missing)?.0)
    }

    /// The image configuration with this digest.
    pub fn configuration(&self, digest: &Digest) -> Result<Vec<u8>> {
        let missing = digest.damaged("this configuration is missing".to_owned());
        Ok(self.document(&self.blob_url(digest), Some(digest), missing)?.0)
    }

    fn not_found(&self, suffix: String) -> Error {
        let Reference { host, repository, .. } = self.reference.clone();
        Error::NotFound { host, image: repository + &suffix }
    }

    /// A small file, checked against `expected` or else against the digest that the registry gives.
    fn document(
        &self,
        url: &Url,
        expected: Option<&Digest>,
        missing: Error,
    ) -> Result<(Vec<u8>, Digest)> {
        let attempt = || {
            let response = self.client.get(url, &[("accept", MANIFEST_TYPES)])?;
            let is_protected = response.url.scheme() == "https" || is_loopback(&self.server);
            match response.status() {
                // Nothing but TLS vouches for what a tag stands for.
                200 if expected.is_none() && !is_protected => {
                    return Err(AttemptError::Permanent("it redirects to plain HTTP".to_owned()));
                }
                200 => {}
                401 | 403 => return Ok(Err(self.account.denied())),
                404 => return Ok(Err(missing.clone())),
                _ => return Err(response.unexpected_status()),
            }
            let stated = response.header("docker-content-digest").map(str::to_owned);
            let mut bytes = Vec::new();
            response.into_body().take(MAX_DOCUMENT + 1).read_to_end(&mut bytes)?;
            Ok(Ok((bytes, stated.and_then(|text| Digest::try_from(text).ok()))))
        };
        let (bytes, stated) = self.client.with_retries(url, attempt)??;
        if bytes.len() as u64 > MAX_DOCUMENT {
            return Err(Error::BadDocument {
                what: "a document",
                reason: "it is over 4 MiB".into(),
            });
        }
        // The digest of a signed manifest of schema 1 leaves out the signature, so it never matches.
        if crate::manifest::is_schema_1(&bytes) {
            return Err(Error::NotAnImage(
                "its manifest has schema 1, which Docker no longer reads either".into(),
            ));
        }
        let digest = expected.cloned().or(stated).unwrap_or_else(|| Digest::of(&bytes));
        let mut hasher = digest.hasher();
        hasher.update(&bytes);
        digest.check(hasher)?;
        Ok((bytes, digest))
    }
}
