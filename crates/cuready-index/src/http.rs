//! Requests that follow redirects and are tried again.

use std::sync::atomic::AtomicU64;
use std::thread;
use std::time::{Duration, SystemTime};

use ureq::Body;
use ureq::http::Response;
use url::Url;

use crate::address::shown;
use crate::connect::Connector;
use crate::{Result, fail};

const DEFAULT_RETRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A server that asks for more patience than this gets an error instead.
const MAX_PAUSE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;

pub struct Client {
    pub connector: Connector,
    /// The bytes of files received so far, and how many may be.
    pub received: AtomicU64,
    pub budget: u64,
    /// The size of all the files that were opened.
    pub opened: AtomicU64,
}

/// A final answer, and the address that gave it.
pub struct Answer {
    pub response: Response<Body>,
    pub url: Url,
}

/// Why an attempt failed.
pub enum Setback {
    /// Another may do better, after the pause that the server asks for.
    Passing(String, Option<Duration>),
    Final(String),
}

impl From<ureq::Error> for Setback {
    fn from(error: ureq::Error) -> Self {
        use ureq::Error::*;
        let is_tls = |it: &std::io::Error| it.get_ref().is_some_and(|it| it.is::<rustls::Error>());
        match error {
            // These would quote the address, with whatever secret its query holds.
            BadUri(_) | Http(_) => Self::Final("it is not a valid address".into()),
            Io(error) if is_tls(&error) => {
                Self::Final(format!("TLS failed: {error}; pip's `cert` setting adds certificates"))
            }
            Io(error) => Self::Passing(error.to_string(), None),
            Timeout(_) => Self::Passing("it did not answer in time".into(), None),
            HostNotFound | ConnectionFailed | Protocol(_) => Self::Passing(error.to_string(), None),
            _ => Self::Final(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Setback {
    fn from(error: std::io::Error) -> Self {
        Self::Passing(format!("the transfer broke off: {error}"), None)
    }
}

impl Answer {
    pub fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.response.headers().get(name)?.to_str().ok()?.trim())
    }

    /// For any status that the caller has no use for.
    pub fn refusal(&self) -> Setback {
        let said = format!("the server answered {}", self.response.status());
        let pause = self.header("retry-after").and_then(|text| {
            let until = || {
                Some(
                    httpdate::parse_http_date(text)
                        .ok()?
                        .duration_since(SystemTime::now())
                        .unwrap_or_default(),
                )
            };
            text.parse().ok().map(Duration::from_secs).or_else(until)
        });
        match self.status() {
            408 | 429 | 500 | 502..=504 | 520..=527 => Setback::Passing(said, pause),
            401 | 403 => Setback::Final(format!(
                "{said}; credentials go in the index's address or in .netrc"
            )),
            _ => Setback::Final(said),
        }
    }
}

/// The attempts at one thing.
pub struct Attempts(u32);

impl Attempts {
    pub fn new() -> Self {
        Self(0)
    }

    /// Waits before the next, or gives the error if there is to be none.
    pub fn fail(&mut self, client: &Client, url: &Url, setback: Setback) -> Result<()> {
        let (url, retries) =
            (shown(url), client.connector.settings.retries.unwrap_or(DEFAULT_RETRIES));
        match setback {
            Setback::Final(why) => return fail!("{url}: {why}"),
            Setback::Passing(why, Some(pause)) if pause > MAX_PAUSE => {
                return fail!("{url}: {why}, and asks to be left alone for {} s", pause.as_secs());
            }
            Setback::Passing(why, _) if self.0 >= retries => {
                return fail!("{url}: {why} (attempts: {})", self.0 + 1);
            }
            Setback::Passing(_, pause) => {
                thread::sleep(pause.unwrap_or_default().max(FIRST_PAUSE * (1 << self.0.min(6))))
            }
        }
        self.0 += 1;
        Ok(())
    }
}

impl Client {
    /// One attempt, through any redirects.
    pub fn get(&self, url: &Url, headers: &[(&str, &str)]) -> std::result::Result<Answer, Setback> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            if !matches!(url.scheme(), "http" | "https") {
                return Err(Setback::Final("only http and https addresses are read".into()));
            }
            url = self.connector.adopt(url);
            url.set_fragment(None);
            let agent =
                self.connector.agent(&url).map_err(|error| Setback::Final(error.to_string()))?;
            let authorization = self.connector.authorization(&url);
            let headers = headers
                .iter()
                .copied()
                .chain(authorization.as_deref().map(|it| ("authorization", it)));
            let request = headers.fold(agent.get(url.as_str()), |request, (name, value)| {
                request.header(name, value)
            });
            let answer = Answer { response: request.call()?, url };
            match answer
                .header("location")
                .filter(|_| matches!(answer.status(), 301..=303 | 307 | 308))
            {
                Some(next) => {
                    url = answer
                        .url
                        .join(next)
                        .map_err(|_| Setback::Final("it redirects to no valid address".into()))?
                }
                None => return Ok(answer),
            }
        }
        Err(Setback::Final(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    /// Makes attempts until one succeeds or there are to be no more.
    pub fn persist<T>(
        &self,
        url: &Url,
        mut attempt: impl FnMut() -> std::result::Result<T, Setback>,
    ) -> Result<T> {
        let mut attempts = Attempts::new();
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(setback) => attempts.fail(self, url, setback)?,
            }
        }
    }
}
