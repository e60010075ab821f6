//! A project's page on an index, in JSON (PEP 691) or HTML (PEP 503).

use std::collections::BTreeMap;
use std::io::Read;

use cuready_http::{AttemptError, Client, Response};
use html5gum::{Token, Tokenizer};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::Result;
use crate::fetch::HASHES;
use crate::settings::Source;

const ACCEPT: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.01";
const MAX_PAGE: u64 = 64 << 20;

/// A file on a server.
#[derive(Clone)]
pub struct Link {
    pub name: String,
    pub url: Url,
    /// The name of the function, and the digest in lower-case hexadecimal.
    pub hash: Option<(String, String)>,
    pub size: Option<u64>,
    pub requires_python: Option<String>,
    /// The reason, which can be empty, if it is yanked.
    pub yanked: Option<String>,
    /// Its index as it may be shown, if an install command has to name that.
    pub index: Option<String>,
    /// When it was published, as in `2026-01-21T16:24:43Z`.
    pub uploaded: Option<String>,
    /// Whether the user's own settings or files name it on disk. A server's link to a file does not count.
    pub is_local: bool,
}

impl Link {
    /// With the name and the hash that the address itself gives.
    pub fn at(url: Url) -> Self {
        let last = url
            .path_segments()
            .and_then(|mut segments| segments.rfind(|segment| !segment.is_empty()));
        let name =
            percent_decode_str(last.or(url.host_str()).unwrap_or_default()).decode_utf8_lossy();
        let mut pairs =
            url.fragment().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let hash = pairs
            .find(|pair| HASHES.contains(&pair.0))
            .map(|(kind, value)| (kind.into(), value.to_lowercase()));
        Self {
            name: name.into(),
            hash,
            url,
            size: None,
            requires_python: None,
            yanked: None,
            index: None,
            uploaded: None,
            is_local: false,
        }
    }

    pub fn sha256(&self) -> Option<&str> {
        self.hash.as_ref().filter(|(kind, _)| kind == "sha256").map(|(_, value)| value.as_str())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    filename: String,
    url: String,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
    size: Option<u64>,
    requires_python: Option<String>,
    upload_time: Option<String>,
    #[serde(default)]
    yanked: Value,
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    meta: Value,
    files: Vec<File>,
}

/// Its version of the API, which is 1.0 where it gives none, and its files.
type Listing = (Option<String>, Vec<Link>);

fn of_json(bytes: &[u8], base: &Url) -> std::result::Result<Listing, AttemptError> {
    let Page { meta, files } = serde_json::from_slice(bytes).map_err(|error| {
        AttemptError::Permanent(format!(
            "its JSON is not a project's page (line {}, column {})",
            error.line(),
            error.column()
        ))
    })?;
    let link = |file: File| {
        let link = Link::at(base.join(&file.url).ok()?);
        let hash = HASHES
            .iter()
            .find_map(|kind| Some((kind.to_string(), file.hashes.get(*kind)?.to_lowercase())));
        let yanked = match file.yanked {
            Value::Bool(true) => Some(String::new()),
            Value::String(reason) => Some(reason).filter(|reason| !reason.is_empty()),
            _ => None,
        };
        let (name, size, requires_python) = (file.filename, file.size, file.requires_python);
        let (hash, uploaded) = (hash.or(link.hash), file.upload_time);
        Some(Link { name, hash, size, requires_python, yanked, uploaded, ..link })
    };
    Ok((meta["api-version"].as_str().map(Into::into), files.into_iter().filter_map(link).collect()))
}

pub fn of_html(bytes: &[u8], page: &Url) -> Listing {
    let (mut version, mut base, mut links) = (None, None, Vec::new());
    for Ok(token) in Tokenizer::new(bytes) {
        let Token::StartTag(tag) = token else { continue };
        let get = |name: &str| {
            tag.attributes
                .get(name.as_bytes())
                .map(|value| String::from_utf8_lossy(value).into_owned())
        };
        let target = || base.as_ref().unwrap_or(page).join(&get("href")?).ok();
        match &tag.name[..] {
            b"meta" if get("name").as_deref() == Some("pypi:repository-version") => {
                version = get("content")
            }
            b"base" if base.is_none() => base = target(),
            b"a" => links.extend(target().map(|url| Link {
                requires_python: get("data-requires-python"),
                yanked: get("data-yanked"),
                ..Link::at(url)
            })),
            _ => {}
        }
    }
    (version, links)
}

fn body(response: Response) -> std::result::Result<Vec<u8>, AttemptError> {
    let (is_gzip, mut bytes) = (response.header("content-encoding") == Some("gzip"), Vec::new());
    let raw = response.into_body();
    let reader: Box<dyn Read> =
        if is_gzip { Box::new(flate2::read::GzDecoder::new(raw)) } else { Box::new(raw) };
    if reader.take(MAX_PAGE + 1).read_to_end(&mut bytes)? as u64 > MAX_PAGE {
        return Err(AttemptError::Permanent("the page is larger than 64 MiB".into()));
    }
    Ok(bytes)
}

/// The files on a project's page; `None` if the index does not have the project.
pub fn read(client: &Client, url: &Url, source: &Source) -> Result<Option<Vec<Link>>> {
    let attempt = || {
        let response = client.get(url, &[("accept", ACCEPT), ("accept-encoding", "gzip")])?;
        match response.status() {
            200 => {}
            status if source.statuses_for_absent.contains(&status) => return Ok(None),
            _ => return Err(response.unexpected_status()),
        }
        let kind = response.header("content-type").unwrap_or_default().to_lowercase();
        let base = response.url.clone();
        let (version, links) = match kind.split(';').next().unwrap_or_default().trim() {
            "application/vnd.pypi.simple.v1+json" => of_json(&body(response)?, &base)?,
            "application/vnd.pypi.simple.v1+html" | "text/html" => of_html(&body(response)?, &base),
            other => {
                return Err(AttemptError::Permanent(format!(
                    "it is not a package index: its content type is \"{other}\""
                )));
            }
        };
        match version.filter(|version| version.split('.').next() != Some("1")) {
            Some(version) => Err(AttemptError::Permanent(format!(
                "it speaks version {version} of the simple API, and cuready knows 1"
            ))),
            None => Ok(Some(links)),
        }
    };
    let links = client.with_retries(url, || match attempt() {
        Err(AttemptError::Temporary(why, _)) if source.is_tried_once => {
            Err(AttemptError::Permanent(why))
        }
        other => other,
    });
    Ok(links?)
}
