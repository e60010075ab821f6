//! A package index on loopback, which can be told to misbehave.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Run, Scratch, cuready, run};

/// What to do with a request, in place of answering it well.
#[derive(Clone)]
pub enum Fault {
    None,
    /// This status, and after it any header lines.
    Answer(String),
    /// The connection closes halfway through the body.
    Cut,
    Silence,
}

#[derive(Default)]
pub struct State {
    /// By path: the content type, and the bytes.
    pub files: HashMap<String, (&'static str, Vec<u8>)>,
    /// Each is used up by the next request whose path starts so.
    pub faults: Vec<(&'static str, Fault)>,
    pub ignores_ranges: bool,
    /// The head of each request.
    pub requests: Vec<String>,
    /// The bytes of `/files/` that were sent.
    pub sent: usize,
    pub listed: HashMap<String, Vec<Value>>,
}

pub struct MockIndex {
    /// `127.0.0.1:PORT`
    pub host: String,
    /// The folder that cuready runs in, which is also its home.
    pub home: Scratch,
    state: Arc<Mutex<State>>,
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn serve(mut stream: TcpStream, shared: &Mutex<State>) -> Option<()> {
    let lines = || BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines().take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split([' ', '?']).nth(1)?;
    let mut state = shared.lock().unwrap();
    state.requests.push(head.join("\n"));
    if head[0].starts_with("CONNECT") {
        // As a proxy, it stands in for the server too.
        drop(state);
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
        // It speaks no TLS, and would wait in vain for the end of a line.
        return if head[0].contains(":443 ") { None } else { serve(stream, shared) };
    }
    let fault = state.faults.iter().position(|it| path.starts_with(it.0));
    let fault = fault.map_or(Fault::None, |at| state.faults.remove(at).1);
    let range = head.iter().find_map(|it| it.strip_prefix("range: bytes=")?.split_once('-'));
    let (status, mut body) = match (&fault, state.files.get(path)) {
        (Fault::Answer(status), _) => (status.clone(), Vec::new()),
        (Fault::Silence, _) => {
            drop(state);
            return lines().last().map(drop);
        }
        (_, None) => ("404 Not Found".to_owned(), Vec::new()),
        (_, Some((kind, bytes))) => match range.filter(|_| !state.ignores_ranges) {
            Some((first, last)) => {
                let (first, len) = (first.parse().ok()?, bytes.len());
                let last = last.parse::<usize>().ok()?.min(len - 1);
                let status = format!("206 Partial\r\nContent-Range: bytes {first}-{last}/{len}");
                (status, bytes[first..=last].to_vec())
            }
            None => (format!("200 OK\r\nContent-Type: {kind}"), bytes.clone()),
        },
    };
    let len = body.len();
    body.truncate(if matches!(fault, Fault::Cut) { len / 2 } else { len });
    state.sent += if path.starts_with("/files/") { body.len() } else { 0 };
    drop(state);
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {len}\r\nConnection: close\r\n\r\n")
        .ok()?;
    stream.write_all(&body).ok()
}

impl MockIndex {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (host, state) = (listener.local_addr().unwrap().to_string(), Arc::default());
        let shared = Arc::clone(&state);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = Arc::clone(&shared);
                std::thread::spawn(move || serve(stream, &state));
            }
        });
        Self { host, home: Scratch::of([("empty", "")]), state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Lists a file on its project's page, in JSON. `more` adds fields to its entry, or replaces them.
    pub fn publish(&self, name: &str, bytes: Vec<u8>, more: Value) {
        let project = name.split('-').next().unwrap().replace('_', "-");
        let (url, hash) = (format!("../../files/{name}"), sha256(&bytes));
        let mut file =
            json!({"filename": name, "url": url, "hashes": {"sha256": hash}, "size": bytes.len()});
        file.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        let mut state = self.state();
        let files = state.listed.entry(project.clone()).or_default();
        files.push(file);
        let page = json!({"meta": {"api-version": "1.1"}, "name": project, "files": files});
        let page = ("application/vnd.pypi.simple.v1+json", page.to_string().into());
        state.files.insert(format!("/simple/{project}/"), page);
        state.files.insert(format!("/files/{name}"), ("application/zip", bytes));
    }

    /// `$HOST` in the arguments is this server. No other index is configured.
    pub fn command(&self, args: &str) -> Command {
        let mut command = cuready(args.replace("$HOST", &self.host).split(' '));
        command.current_dir(self.home.0.path()).env_clear().env("HOME", self.home.0.path());
        command.env("PIP_CONFIG_FILE", "/dev/null").env("UV_NO_CONFIG", "1");
        command.env("PIP_INDEX_URL", format!("http://{}/simple", self.host));
        if !args.contains("--python") {
            command.args(["--python", "3.12", "--platform", "manylinux_2_28_x86_64"]);
        }
        command
    }

    pub fn run(&self, args: &str) -> Run {
        run(&mut self.command(args))
    }
}
