//! The web page's WebAssembly module. `web/worker.js` calls [`respond`] for each request, and lends it
//! the user's files. Requests and replies are JSON.

mod answer;
mod excerpt;
mod input;
mod worker;

use std::cell::RefCell;
use std::io::BufReader;

use cuready_arch::{Branch, Gpu};
use cuready_finding::Cause;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::input::Inputs;
use crate::worker::LentFile;

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Request {
    /// The names to pick from, and the causes' pages.
    Catalogue,
    /// Reads these files, in place of any earlier ones.
    Read { files: Vec<LentFile> },
    /// Judges what was read. A change of GPU does not read a wheel again.
    Judge { gpus: Vec<String>, driver: Option<String> },
}

thread_local! {
    static INPUTS: RefCell<Inputs> = RefCell::default();
}

/// Answers the request that the worker holds.
#[allow(unsafe_code)]
// SAFETY: the module exports nothing else under this name.
#[unsafe(no_mangle)]
pub extern "C" fn respond() {
    let request = serde_json::from_reader(BufReader::new(worker::request()));
    let reply = match request.map_err(|error| error.to_string()).and_then(reply_to) {
        Ok(value) => json!({ "value": value }),
        Err(message) => json!({ "error": message }),
    };
    worker::send(&reply.to_string());
}

fn reply_to(request: Request) -> Result<Value, String> {
    match request {
        Request::Catalogue => Ok(catalogue()),
        Request::Read { files } => {
            drop(INPUTS.take());
            INPUTS.set(Inputs::read(files)?);
            Ok(Value::Null)
        }
        Request::Judge { gpus, driver } => INPUTS
            .with_borrow(|inputs| answer::all(inputs, &gpus, driver.as_deref()))
            .map(|answers| json!(answers)),
    }
}

fn catalogue() -> Value {
    let mut branches: Vec<_> = Branch::known().rev().collect();
    branches.dedup();
    let driver = |branch: &Branch| json!({ "branch": branch.0, "cuda": branch.cuda().map(|cuda| cuda.to_string()) });
    let page = |cause: &Cause| (cause.id().to_owned(), cause.page().into());
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "gpus": Vec::from_iter(Gpu::names()),
        "drivers": Vec::from_iter(branches.iter().map(driver)),
        "pages": Value::Object(Cause::ALL.iter().map(page).collect()),
    })
}
