//! `docker://REF`, against Debian's `docker-registry` on loopback. umoci builds the images and skopeo
//! pushes them. `.ci/outside-tools` unpacks all three.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use cuready_fixtures::{library, tar, write_tree};
use serde_json::{Value, json};

use crate::common::has_or_skips;
use crate::mock_index::{Fault, MockIndex, sha256};
use crate::{Run, Scratch, cuready, run, text};

/// The user `bob`, with the password `secret`.
const HTPASSWD: &str = "bob:$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW";
pub const BOB_IN_BASE64: &str = "Ym9iOnNlY3JldA==";

/// Builds `kit` in the folder `layout`. The layers are those of a real build: umoci works out the
/// whiteouts from what changed in the folder.
const BUILD: &str = "
    umoci init --layout layout
    umoci new --image layout:kit
    umoci unpack --rootless --image layout:kit bundle
    cp -r first/. bundle/rootfs
    umoci repack --refresh-bundle --image layout:kit bundle
    rm -r bundle/rootfs/lib/deleted.so bundle/rootfs/opt
    cp -r second/. bundle/rootfs
    umoci repack --image layout:kit bundle
    umoci config --image layout:kit --os linux --architecture amd64";

/// Makes a key and a certificate, and signs a token that lets `bob` read `team/kit`.
const SIGN: &str = r#"
    openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test 2>/dev/null
    encode() { openssl base64 -A | tr '+/' '-_' | tr -d =; }
    chain=$(openssl x509 -in cert.pem -outform der | openssl base64 -A)
    head=$(printf '{"typ":"JWT","alg":"RS256","x5c":["%s"]}' "$chain" | encode)
    access='[{"type":"repository","name":"team/kit","actions":["pull"]}]'
    claims=$(printf '{"iss":"test","sub":"bob","aud":"test","exp":99999999999,"access":%s}' "$access" | encode)
    echo "$head.$claims.$(printf %s "$head.$claims" | openssl dgst -sha256 -sign key.pem | encode)""#;

/// A folder with the image in it, and a registry that keeps its files there.
struct Registry {
    home: Scratch,
    /// Shell commands that make the tools available.
    prelude: String,
    server: Option<Child>,
    /// `127.0.0.1:PORT`
    host: String,
}

impl Registry {
    /// A registry without logins, to which `team/kit:1` has been pushed.
    fn new() -> Option<Self> {
        let tools = std::env::var("CUREADY_REGISTRY_TOOLS").ok();
        has_or_skips(
            tools.is_some(),
            "docker-registry, skopeo and umoci, named by CUREADY_REGISTRY_TOOLS",
        );
        let prelude = format!(
            "tools='{}'; PATH=$tools/usr/bin:$PATH; export HOME=$PWD
            for folder in \"$tools\"/usr/lib/*-linux-gnu \"$tools\"/lib/*-linux-gnu; do
                export LD_LIBRARY_PATH=$folder:$LD_LIBRARY_PATH
            done
            copy() {{ skopeo --insecure-policy copy --quiet --src-tls-verify=false --dest-tls-verify=false \"$@\"; }}",
            tools?
        );
        let kernels = |targets| library(&[(1, targets)]);
        let home = Scratch::of([
            ("first/lib/kept.so", kernels("75 90")),
            ("first/lib/deleted.so", kernels("35")),
            ("first/lib/replaced.so", kernels("35")),
            ("first/opt/old/gone.so", kernels("35")),
            ("second/lib/replaced.so", kernels("80 90")),
            ("second/site/kit/core.so", kernels("60 75 90")),
            ("second/site/kit-1.0.dist-info/RECORD", b"kit/core.so,,\n".to_vec()),
        ]);
        let mut registry = Self { home, prelude, server: None, host: String::new() };
        registry.restart(json!({}));
        registry.shell(&format!("{BUILD}\ncopy oci:layout:kit docker://$HOST/team/kit:1"));
        Some(registry)
    }

    fn shell(&self, script: &str) -> String {
        self.home.shell(&format!("{}\n{}", self.prelude, script.replace("$HOST", &self.host)))
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        write_tree(self.home.0.path(), [(name, content)]);
    }

    /// Starts the server anew on a free port, with these sections in its configuration.
    fn restart(&mut self, mut config: Value) {
        self.stop();
        config["version"] = "0.1".into();
        config["storage"] =
            json!({"filesystem": {"rootdirectory": self.home.0.path().join("store")}});
        config["http"]["addr"] = "127.0.0.1:0".into();
        self.write("registry.yml", config.to_string());
        let script = format!("{}\nexec docker-registry serve registry.yml", self.prelude);
        let mut command = Command::new("sh");
        command.args(["-c", &script]).current_dir(self.home.0.path());
        let server = self
            .server
            .insert(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let mut log = BufReader::new(server.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = |line: String| {
            Some(line.split_once("listening on ")?.1.split(['"', ',']).next()?.to_owned())
        };
        self.host = log.find_map(address).expect("docker-registry starts");
        // It would stop once the pipe is full.
        std::thread::spawn(move || log.count());
    }

    fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().and_then(|()| server.wait()).unwrap();
        }
    }

    /// `$HOST` in the arguments is this registry. Nothing is cached.
    fn command(&self, args: &str) -> Command {
        let (mut command, home) =
            (cuready(args.replace("$HOST", &self.host).split(' ')), self.home.0.path());
        command
            .current_dir(home)
            .env_clear()
            .env("HOME", home)
            .env("CUREADY_CACHE_DIR", "/dev/null");
        command
    }

    fn run(&self, args: &str) -> Run {
        run(&mut self.command(args))
    }

    /// The digest of an image's manifest, according to skopeo.
    fn digest(&self, name: &str) -> String {
        let inspect = "skopeo inspect --tls-verify=false --format {{.Digest}}";
        self.shell(&format!("{inspect} docker://$HOST/{name}"))
    }

    /// Adds a blob to the folder `layout`, and returns its descriptor.
    fn add_blob(&self, media_type: &str, content: &[u8]) -> Value {
        self.write(&format!("layout/blobs/sha256/{}", sha256(content)), content);
        json!({"mediaType": media_type, "digest": format!("sha256:{}", sha256(content)), "size": content.len()})
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The names of the files with GPU code. The scan must have read everything.
pub fn names(scan: &Run) -> String {
    let report = scan.json();
    assert_eq!(report["errors"], json!([]));
    let paths = report["files"].as_array().unwrap().iter().map(|file| text(&file["path"]));
    let mut names: Vec<_> = paths.filter_map(|path| path.rsplit(['/', '!']).next()).collect();
    names.sort_unstable();
    names.join(" ")
}

pub fn assert_fails(scan: &Run, words: &str) {
    let said = format!("{}{}", scan.stdout, scan.stderr);
    assert!(scan.status == 2 && said.contains(words), "{words}: {said}");
    assert!(!said.contains("secret") && !said.contains(BOB_IN_BASE64), "{said}");
}

const LEFT: &str = "core.so kept.so replaced.so";

#[test]
fn the_answer_is_that_for_the_saved_image() {
    let Some(registry) = Registry::new() else { return };
    registry.shell(
        "copy --format v2s2 oci:layout:kit docker://$HOST/team/kit:docker
        copy --dest-compress-format zstd oci:layout:kit oci:zstd:kit
        copy oci:zstd:kit docker://$HOST/zstd/kit",
    );
    let digest = registry.digest("team/kit:1");
    for (name, layers) in [
        ("team/kit:1", "tar+gzip"),
        (&format!("team/kit@{digest}"), "tar+gzip"),
        ("team/kit:docker", "rootfs.diff.tar.gzip"),
        ("zstd/kit", "tar+zstd"),
    ] {
        let target = format!("docker://{}/{name}", registry.host);
        let manifest = registry.shell(&format!("skopeo inspect --tls-verify=false --raw {target}"));
        assert!(manifest.contains(layers), "{manifest}");
        registry.shell(&format!("rm -f saved.tar; copy {target} oci-archive:saved.tar"));
        let scan =
            |target: &str| registry.run(&format!("scan {target} --json --gpu P100 --gpu H100"));
        let (remote, saved) = (scan(&target), scan("saved.tar"));
        assert_eq!((remote.status, names(&remote)), (1, LEFT.to_owned()));

        let mut report: Value =
            serde_json::from_str(&remote.stdout.replace(&target, "saved.tar")).unwrap();
        let image = report["targets"][0].as_object_mut().unwrap().remove("image").unwrap();
        assert_eq!(report, saved.json());
        assert_eq!(image, json!({"digest": registry.digest(name), "platform": "linux/amd64"}));
    }
    let said = registry.run("scan docker://$HOST/team/kit:1").stdout;
    assert!(said.starts_with(&format!(
        "docker://{}/team/kit:1 is {digest}, for linux/amd64\n",
        registry.host
    )));
    assert_fails(&registry.run("scan docker://$HOST/team/kit:2"), "has no image team/kit:2");
    assert_fails(
        &registry.run("scan docker://$HOST/team/kit:1 --platform aarch64"),
        "only for linux/amd64",
    );
}

#[test]
fn an_index_gives_the_image_for_the_platform() {
    let Some(registry) = Registry::new() else { return };
    registry.write("arm.tar", tar(&[("arm.so", &library(&[(1, "87")]))]));
    registry.shell(
        "umoci new --image layout:arm
        umoci raw add-layer --image layout:arm arm.tar
        umoci config --image layout:arm --os linux --architecture arm64",
    );
    let mut layout: Value =
        serde_json::from_slice(&registry.home.read("layout/index.json")).unwrap();
    let entry = |name: &str, architecture: &str| {
        let is_named =
            |entry: &&Value| entry["annotations"]["org.opencontainers.image.ref.name"] == name;
        let mut entry =
            layout["manifests"].as_array().unwrap().iter().find(is_named).unwrap().clone();
        entry["platform"] = json!({"os": "linux", "architecture": architecture});
        entry
    };
    let images = [entry("arm", "arm64"), entry("kit", "amd64")];
    let oci = |kind: &str, mut document: Value| {
        let media_type = format!("application/vnd.oci.image.{kind}.v1+json");
        (document["schemaVersion"], document["mediaType"]) = (2.into(), media_type.clone().into());
        registry.add_blob(&media_type, document.to_string().as_bytes())
    };
    let unknown = json!({"os": "unknown", "architecture": "unknown"});
    let statement = registry.add_blob("application/vnd.in-toto+json", b"{}");
    let mut attestation =
        oci("manifest", json!({"config": oci("config", unknown.clone()), "layers": [statement]}));
    attestation["platform"] = unknown;
    let mut tagged = Vec::new();
    for (tag, manifests) in
        [("oci", json!([attestation, images[0], images[1]])), ("docker", json!(images))]
    {
        let mut index = oci("index", json!({"manifests": manifests}));
        index["annotations"] = json!({"org.opencontainers.image.ref.name": tag});
        tagged.push(index);
    }
    layout["manifests"] = tagged.into();
    registry.write("layout/index.json", layout.to_string());
    registry.shell(
        "copy --all oci:layout:oci docker://$HOST/multi:oci
        copy --all --format v2s2 oci:layout:docker docker://$HOST/multi:docker
        skopeo inspect --tls-verify=false --raw docker://$HOST/multi:docker | grep manifest.list.v2",
    );
    for tag in ["oci", "docker"] {
        let scan =
            |options| registry.run(&format!("scan docker://$HOST/multi:{tag} --json {options}"));
        assert_eq!(names(&scan("--platform x86_64")), LEFT);
        assert_eq!(names(&scan("--platform linux/arm64")), "arm.so");
        assert_eq!(names(&scan("--gpu sm_87")), "arm.so");
        assert_fails(
            &scan("--platform ppc64le"),
            "linux/ppc64le, only for linux/amd64, linux/arm64 (",
        );
    }
    let attestation = format!("scan docker://$HOST/multi@{}", text(&attestation["digest"]));
    assert_fails(
        &registry.run(&attestation),
        "no container image, but holds application/vnd.in-toto",
    );
}

#[test]
fn a_password_comes_from_dockers_or_podmans_saved_logins() {
    let Some(mut registry) = Registry::new() else { return };
    registry.write("htpasswd", HTPASSWD);
    registry.restart(json!({"auth": {"htpasswd": {"realm": "test", "path": "htpasswd"}}}));
    let (host, home) = (&registry.host, registry.home.0.path());
    let scan = |variable: &str, folder: &str| {
        let mut command = registry.command("scan docker://$HOST/team/kit:1 --json --verbose");
        let done = run(command.env(variable, home.join(folder)).env("PATH", home));
        assert!(!done.stderr.contains("secret") && !done.stderr.contains(BOB_IN_BASE64));
        done
    };
    assert_fails(
        &scan("DOCKER_CONFIG", "none"),
        "no login is saved for it; to log in: docker login 127",
    );

    registry.shell("skopeo login --tls-verify=false --authfile run/containers/auth.json -u bob -p secret $HOST");
    assert_eq!(names(&scan("XDG_RUNTIME_DIR", "run")), LEFT);
    assert_eq!(names(&scan("REGISTRY_AUTH_FILE", "run/containers/auth.json")), LEFT);

    let answer = json!({"Username": "bob", "Secret": "secret"});
    registry.write(
        "docker-credential-vault",
        format!("#!/bin/sh\nread host\n[ $1$host = get{host} ] && echo '{answer}'"),
    );
    registry.shell("chmod +x docker-credential-vault");
    for (config, error) in [
        (json!({"auths": {format!("https://{host}/v2/"): {"auth": BOB_IN_BASE64}}}), None),
        (json!({"auths": {host: {}}, "credsStore": "vault"}), None),
        (json!({"credHelpers": {host: "vault"}, "credsStore": "missing"}), None),
        (json!({"auths": {host: {}}, "credsStore": "missing"}), Some("docker-credential-missing")),
        (
            json!({"auths": {host: {"username": "bob", "password": "old secret"}}}),
            Some("config.json was used"),
        ),
        (json!({"auths": {host: "secret"}}), Some("config.json: it is not valid at line 1")),
        (json!({"auths": {"example.org": {"auth": BOB_IN_BASE64}}}), Some("no login is saved")),
    ] {
        registry.write(".docker/config.json", config.to_string());
        match (scan("HOME", ""), error) {
            (done, Some(words)) => assert_fails(&done, words),
            (done, None) => assert_eq!(names(&done), LEFT),
        }
    }
}

#[test]
fn a_token_comes_from_the_server_that_the_registry_names() {
    let (Some(mut registry), tokens) = (Registry::new(), MockIndex::new()) else { return };
    if !has_or_skips(Command::new("openssl").arg("version").output().is_ok(), "openssl") {
        return;
    }
    let answer = json!({"token": registry.shell(SIGN)}).to_string();
    tokens.state().files.insert("/token".into(), ("application/json", answer.into()));
    let realm = format!("http://{}/token", tokens.host);
    registry.restart(json!({
        "auth": {"token": {"realm": realm, "service": "test", "issuer": "test", "rootcertbundle": "cert.pem"}},
        "http": {"tls": {"certificate": "cert.pem", "key": "key.pem"}},
    }));
    let scan = |name: &str| registry.run(&format!("scan docker://$HOST/{name} --json"));
    assert_eq!(names(&scan("team/kit:1")), LEFT);
    let anonymous = tokens.state().requests.clone();
    assert_eq!(anonymous.len(), 1, "one token serves the manifest and every layer");
    assert!(
        anonymous[0].starts_with("GET /token?scope=repository%3Ateam%2Fkit%3Apull&service=test ")
    );
    assert!(!anonymous[0].contains("authorization"));

    let config = json!({"auths": {&registry.host: {"auth": BOB_IN_BASE64}}});
    registry.write(".docker/config.json", config.to_string());
    assert_eq!(names(&scan("team/kit:1")), LEFT);
    assert!(tokens.state().requests[1].contains(&format!("authorization: Basic {BOB_IN_BASE64}")));
    assert_fails(
        &scan("team/other"),
        "refused access to team/other, which is private or does not exist",
    );
    tokens.state().faults.push(("/token", Fault::Answer("401 Unauthorized".into())));
    assert_fails(&scan("team/kit:1"), "config.json was used");
}
