//! `docker://REF`, against a mock registry that does what a sound one cannot be made to.

use std::io::{Read, Write};
use std::net::TcpListener;

use cuready_fixtures::{gz, library, noise, tar, write_tree};
use serde_json::{Value, json};

use crate::mock_index::{Fault, MockIndex, sha256};
use crate::registry::{BOB_IN_BASE64, assert_fails, names};
use crate::{Run, cuready, run};

const MANIFEST: &str = "/v2/kit/manifests/latest";
const BLOBS: &str = "/v2/kit/blobs/";
/// The configuration is the first blob to be asked for, and a layer the second.
const PASS_CONFIGURATION: (&str, Fault) = (BLOBS, Fault::None);

struct Mock(MockIndex);

fn layer() -> Vec<u8> {
    gz(&tar(&[("k.so", &library(&[(1, "90")])), ("filler", &noise(1 << 20, 1))]))
}

fn blob_path(content: &[u8]) -> String {
    format!("{BLOBS}sha256:{}", sha256(content))
}

fn challenge(value: &str) -> Fault {
    Fault::Answer(format!("401 Unauthorized\r\nWWW-Authenticate: {value}"))
}

impl Mock {
    /// It has the image `kit`, with these layers.
    fn of(layers: &[Vec<u8>]) -> Self {
        let mock = Self(MockIndex::new());
        let blob = |content: &[u8]| {
            mock.put(&blob_path(content), content);
            json!({"digest": format!("sha256:{}", sha256(content)), "size": content.len()})
        };
        let config = blob(br#"{"os": "linux", "architecture": "amd64"}"#);
        let layers: Vec<_> = layers.iter().map(|layer| blob(layer)).collect();
        mock.put(MANIFEST, json!({"config": config, "layers": layers}).to_string());
        mock
    }

    fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.0.state().files.insert(path.to_owned(), ("application/json", content.into()));
    }

    fn save_login(&self, entry: Value) {
        let config = json!({"auths": {&self.0.host: entry}}).to_string();
        write_tree(self.0.home.0.path(), [(".docker/config.json", config)]);
    }

    fn scan(&self, name: &str) -> Run {
        let mut command = cuready(["scan", "--json", &format!("docker://{}/{name}", self.0.host)]);
        run(command.env_clear().env("HOME", self.0.home.0.path()))
    }

    /// The heads of the requests for a path.
    fn requests(&self, path: &str) -> Vec<String> {
        let all = self.0.state().requests.clone();
        all.into_iter().filter(|head| head.starts_with(&format!("GET {path}"))).collect()
    }
}

#[test]
fn a_layer_is_fetched_once_and_applied_wherever_it_is_listed() {
    let deletes = gz(&tar(&[(".wh.k.so", b"")]));
    assert_eq!(names(&Mock::of(&[layer(), deletes.clone()]).scan("kit")), "");
    let mock = Mock::of(&[layer(), deletes, gz(&[0; 1024]), layer()]);
    for _ in ["downloaded", "cached"] {
        assert_eq!(names(&mock.scan("kit")), "k.so");
        assert_eq!(mock.requests(&blob_path(&layer())).len(), 1);
    }
    assert_eq!(mock.requests(MANIFEST).len(), 2, "a tag can move, so it is always asked for");
}

#[test]
fn content_that_does_not_match_its_digest_is_an_error() {
    let plain = tar(&[("k.so", &library(&[(1, "90")])), ("notes", b"text")]);
    let mock = Mock::of(std::slice::from_ref(&plain));
    // The scanner reads nothing of a tar's padding, so only the digest can tell.
    let mut changed = plain.clone();
    *changed.last_mut().unwrap() = 1;
    mock.put(&blob_path(&plain), changed);
    assert_fails(
        &mock.scan("kit"),
        &format!("damaged content for sha256:{}: its digest is", sha256(&plain)),
    );
    mock.put(&blob_path(&plain), &plain[..512]);
    assert_fails(&mock.scan("kit"), "it has 512 bytes, and the manifest says");
    mock.0.state().files.remove(&blob_path(&plain));
    assert_fails(&mock.scan("kit"), "404");

    let digest = format!("sha256:{}", sha256(b"another manifest"));
    mock.put(&format!("/v2/kit/manifests/{digest}"), "{}");
    assert_fails(&mock.scan(&format!("kit@{digest}")), "damaged content");
    mock.0
        .state()
        .faults
        .push((MANIFEST, Fault::Answer(format!("200 OK\r\nDocker-Content-Digest: {digest}"))));
    assert_fails(&mock.scan("kit"), "damaged content");
}

#[test]
fn what_is_no_image_is_never_called_free_of_gpu_code() {
    let mock = Mock::of(&[b"text".to_vec()]);
    assert_fails(&mock.scan("kit"), "this layer is missing or is not a tar");
    let pointer = |kind: &str| json!({"mediaType": kind, "digest": format!("sha256:{}", sha256(b"")), "size": 0});
    let config = pointer("application/vnd.oci.image.config.v1+json");
    let encrypted = pointer("application/vnd.oci.image.layer.v1.tar+gzip+encrypted");
    for (manifest, words) in [
        ("<html>".to_owned(), "sent a manifest that cannot be read"),
        (" ".repeat(5 << 20), "over 4 MiB"),
        (json!({}).to_string(), "lists no image and no layers"),
        (json!({"manifests": []}).to_string(), "its index lists no image"),
        (
            json!({"manifests": [{"digest": "../../x", "size": 1}]}).to_string(),
            "a digest is sha256:",
        ),
        (json!({"schemaVersion": 1, "fsLayers": []}).to_string(), "schema 1"),
        (
            json!({"config": pointer("application/vnd.cncf.helm.config.v1+json")}).to_string(),
            "helm",
        ),
        (json!({"config": config, "layers": [encrypted]}).to_string(), "encrypted"),
    ] {
        mock.put(MANIFEST, manifest);
        assert_fails(&mock.scan("kit"), words);
    }
    assert_fails(&run(&mut cuready(["scan", "docker://bob:secret@localhost/kit"])), "docker login");
}

#[test]
fn a_cut_layer_goes_on_with_a_new_token_if_the_old_has_expired() {
    let mock = Mock::of(&[layer()]);
    mock.put("/token", r#"{"access_token": "fresh"}"#);
    let expired = challenge(&format!("Bearer realm=\"http://{}/token\"", mock.0.host));
    mock.0.state().faults = vec![PASS_CONFIGURATION, (BLOBS, Fault::Cut), (BLOBS, expired)];
    assert_eq!(names(&mock.scan("kit")), "k.so");
    let last = mock.requests(BLOBS).pop().unwrap();
    assert!(last.contains(&format!("range: bytes={}-", layer().len() / 2)), "{last}");
    assert!(last.contains("authorization: Bearer fresh"), "{last}");
}

#[test]
fn a_host_that_is_redirected_to_gets_no_login_even_if_it_asks() {
    let (mock, store) = (Mock::of(&[layer()]), Mock::of(&[]));
    mock.save_login(json!({"auth": BOB_IN_BASE64}));
    store.put("/stored", layer());
    let redirect =
        Fault::Answer(format!("307 Moved\r\nLocation: http://{}/stored?key=secret", store.0.host));
    let faults =
        vec![(MANIFEST, challenge("Basic realm=test")), PASS_CONFIGURATION, (BLOBS, redirect)];

    mock.0.state().faults = faults.clone();
    store
        .0
        .state()
        .faults
        .push(("/stored", challenge(&format!("Bearer realm=\"http://{}/token\"", store.0.host))));
    assert_fails(&mock.scan("kit"), "401");
    mock.0.state().faults = faults;
    assert_eq!(names(&mock.scan("kit")), "k.so");

    assert!(mock.requests(BLOBS).iter().all(|head| head.contains(BOB_IN_BASE64)));
    let at_store = store.requests("/");
    assert!(at_store.len() == 2 && !at_store.concat().contains("authorization"), "{at_store:?}");
}

#[test]
fn an_identity_token_is_exchanged_by_oauth() {
    let (mock, listener) = (Mock::of(&[layer()]), TcpListener::bind("127.0.0.1:0").unwrap());
    mock.save_login(json!({"auth": BOB_IN_BASE64, "identitytoken": "secret"}));
    let realm =
        format!("Bearer realm=\"http://{}/oauth2\",service=test", listener.local_addr().unwrap());
    mock.0.state().faults.push((MANIFEST, challenge(&realm)));
    let server = std::thread::spawn(move || {
        let (mut stream, mut request) = (listener.accept().unwrap().0, Vec::new());
        while !request.ends_with(b"client_id=cuready") {
            request.push(0);
            stream.read_exact(request.last_chunk_mut::<1>().unwrap()).unwrap();
        }
        stream
            .write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{\"access_token\": \"fresh\"}")
            .unwrap();
        String::from_utf8(request).unwrap()
    });
    assert_eq!(names(&mock.scan("kit")), "k.so");
    assert!(mock.requests(MANIFEST)[1].contains("authorization: Bearer fresh"));
    let request = server.join().unwrap();
    assert!(request.starts_with("POST /oauth2 "), "{request}");
    assert!(
        request.contains("&service=test&grant_type=refresh_token&refresh_token=secret&"),
        "{request}"
    );
}
