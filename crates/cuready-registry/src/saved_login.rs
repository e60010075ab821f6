//! The logins that `docker login` and `podman login` have saved.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cuready_http::variable;
use serde::Deserialize;

use crate::reference::{DOCKER_HUB, Reference, canonical_host};

/// The key under which Docker saves a login to Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";
/// A helper may wait for a key ring to be unlocked.
const HELPER_TIMEOUT: Duration = Duration::from_secs(30);
const HELPER_POLL: Duration = Duration::from_millis(5);
/// What a pipe holds, so a helper that has ended cannot have written more.
const MAX_HELPER_OUTPUT: usize = 64 << 10;

/// What proves who the user is. It has no `Debug`, so that it cannot end up in a message.
pub enum Secret {
    Password {
        user: String,
        password: String,
    },
    /// An OAuth refresh token, which Docker calls an identity token. Azure's registries give one.
    IdentityToken(String),
}

/// The outcome of looking for a login.
pub struct SavedLogin {
    pub secret: Option<Secret>,
    /// Where it was found or why there is none, for the message if the registry refuses.
    pub account: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    auths: Option<BTreeMap<String, Entry>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    /// `user:password` in Base64.
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
}

impl SavedLogin {
    /// The first login for the image's registry. A file or a helper that fails is passed over, since
    /// most images need no login.
    pub fn find(reference: &Reference) -> Self {
        let mut fault = None;
        for file in files() {
            match in_file(&file, reference) {
                Ok(None) => {}
                Ok(secret) => {
                    tracing::debug!("using the login for {} in {}", reference.host, file.display());
                    return Self {
                        secret,
                        account: format!("the login in {} was used", file.display()),
                    };
                }
                Err(why) => {
                    let account = format!("no login could be read from {}: {why}", file.display());
                    tracing::debug!("{account}");
                    fault.get_or_insert(account);
                }
            }
        }
        Self { secret: None, account: fault.unwrap_or_else(|| "no login is saved for it".into()) }
    }
}

fn files() -> Vec<PathBuf> {
    let folder = |name| variable(name).map(PathBuf::from);
    let in_home = |name| Some(std::env::home_dir()?.join(name));
    let of_docker = folder("DOCKER_CONFIG").or_else(|| in_home(".docker"));
    let of_podman =
        [folder("XDG_RUNTIME_DIR"), folder("XDG_CONFIG_HOME").or_else(|| in_home(".config"))];
    let of_podman =
        of_podman.into_iter().flatten().map(|folder| folder.join("containers/auth.json"));
    let of_docker = of_docker.map(|folder| folder.join("config.json"));
    folder("REGISTRY_AUTH_FILE").into_iter().chain(of_docker).chain(of_podman).collect()
}

fn in_file(file: &Path, reference: &Reference) -> Result<Option<Secret>, String> {
    let json = match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| error.to_string())?,
    };
    // serde's own message can quote a value, which may be a password.
    let config: Config = serde_json::from_slice(&json)
        .map_err(|error| format!("it is not valid at line {}", error.line()))?;
    let helper = best_match(config.cred_helpers, reference).or(config.creds_store);
    let from_helper = match helper.filter(|name| !name.is_empty()) {
        Some(name) => ask_helper(&name, &reference.host),
        None => Ok(None),
    };
    match (from_helper, best_match(config.auths, reference)) {
        (Ok(Some(secret)), _) => Ok(Some(secret)),
        // With a helper, Docker leaves an empty entry in the file.
        (from_helper, Some(entry)) => {
            entry.secret()?.map_or(from_helper, |secret| Ok(Some(secret)))
        }
        (from_helper, None) => from_helper,
    }
}

/// The value for the image. Docker's keys are a host or an address on it. Podman's can go on to
/// a namespace or a repository, and the longest wins.
fn best_match<T>(entries: Option<BTreeMap<String, T>>, reference: &Reference) -> Option<T> {
    let matched_len = |key: &str| {
        let (is_address, key) =
            key.split_once("://").map_or((false, key), |(_, rest)| (true, rest));
        let (host, path) = key.split_once('/').unwrap_or((key, ""));
        let path = if is_address { "" } else { path.trim_end_matches('/') };
        let is_inside = format!("{}/", reference.repository).starts_with(&format!("{path}/"));
        (canonical_host(host) == reference.host && (path.is_empty() || is_inside))
            .then_some(path.len())
    };
    let matching =
        entries?.into_iter().filter_map(|(key, value)| Some((matched_len(&key)?, value)));
    matching.max_by_key(|(len, _)| *len).map(|(_, value)| value)
}

impl Entry {
    fn secret(self) -> Result<Option<Secret>, String> {
        if !self.identitytoken.is_empty() {
            return Ok(Some(Secret::IdentityToken(self.identitytoken)));
        }
        if self.auth.is_empty() {
            let (user, password) = (self.username, self.password);
            return Ok((!password.is_empty()).then_some(Secret::Password { user, password }));
        }
        let text =
            STANDARD.decode(self.auth.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let (user, password) = text
            .as_deref()
            .and_then(|text| text.split_once(':'))
            .ok_or("its `auth` is not user:password in Base64")?;
        Ok(Some(Secret::Password { user: user.to_owned(), password: password.to_owned() }))
    }
}

/// Runs `docker-credential-NAME get`. Nothing that it prints is shown, since that may be the secret.
fn ask_helper(name: &str, host: &str) -> Result<Option<Secret>, String> {
    let program = format!("docker-credential-{name}");
    let server = if host == DOCKER_HUB { DOCKER_HUB_KEY } else { host };
    let output = run_helper(&program, server).map_err(|error| format!("{program}: {error}"))?;
    match serde_json::from_slice(&output) {
        Ok(HelperAnswer { secret, .. }) if secret.is_empty() => Ok(None),
        Ok(HelperAnswer { username, secret }) if username == "<token>" => {
            Ok(Some(Secret::IdentityToken(secret)))
        }
        Ok(HelperAnswer { username, secret }) => {
            Ok(Some(Secret::Password { user: username, password: secret }))
        }
        // The protocol fixes these words.
        Err(_) if output.starts_with(b"credentials not found") => Ok(None),
        Err(_) => Err(format!("{program} failed; to see why: echo {server} | {program} get")),
    }
}

fn run_helper(program: &str, server: &str) -> io::Result<Vec<u8>> {
    let mut command = Command::new(program);
    command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut helper = command.spawn()?;
    if let Some(mut input) = helper.stdin.take() {
        // A helper that does not read the question still gives an answer or a failure.
        let _ = input.write_all(server.as_bytes());
    }
    let deadline = Instant::now() + HELPER_TIMEOUT;
    while helper.try_wait()?.is_none() {
        if Instant::now() > deadline {
            helper.kill().and_then(|()| helper.wait())?;
            return Err(io::ErrorKind::TimedOut.into());
        }
        thread::sleep(HELPER_POLL);
    }
    // One read, because an agent that the helper started can keep the pipe open for good.
    let mut output = vec![0; MAX_HELPER_OUTPUT];
    let len = helper.stdout.take().map_or(Ok(0), |mut pipe| pipe.read(&mut output))?;
    output.truncate(len);
    Ok(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_used_only_for_its_registry_and_namespace() {
        let keys = [DOCKER_HUB_KEY, "https://a.test/v2/", "b.test", "b.test/team", "b.test:5000/x"];
        let key_for = |name: &str| {
            let entries = keys.iter().map(|key| (key.to_string(), *key)).collect();
            best_match(Some(entries), &Reference::parse(&format!("docker://{name}")).unwrap())
        };
        assert_eq!(key_for("ubuntu"), Some(DOCKER_HUB_KEY));
        assert_eq!(key_for("a.test/kit"), Some("https://a.test/v2/"));
        assert_eq!(key_for("b.test/team/kit"), Some("b.test/team"));
        assert_eq!(key_for("b.test/teams/kit"), Some("b.test"));
        for name in ["b.test:5000/kit", "a.test.example.org/kit", "docker.io.test/kit"] {
            assert_eq!(key_for(name), None, "{name}");
        }
    }
}
