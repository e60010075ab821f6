//! Requests that follow redirects and are tried again.

use std::io::Read;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use url::Url;

use crate::address::shown;
use crate::connect::Connector;
use crate::retry::Attempts;
use crate::{AttemptError, Credentials, Result, Settings};

const MAX_REDIRECTS: usize = 10;

/// An HTTP client. It can be shared between threads.
pub struct Client {
    pub(crate) connector: Connector,
    pub(crate) downloaded: AtomicU64,
    pub(crate) budget: u64,
    pub(crate) opened: AtomicU64,
    login: Option<Box<dyn Login>>,
}

/// Gets credentials when a server asks for them. A token can expire in the middle of a long
/// download, so this may be called at any request.
pub trait Login: Send + Sync {
    /// Answers a 401 by giving the client credentials, with [`Client::authorize`]. Returns whether
    /// it did, in which case the request is made once more.
    fn answer(
        &self,
        client: &Client,
        refusal: &Response,
    ) -> std::result::Result<bool, AttemptError>;
}

/// The response at the end of any redirects.
pub struct Response {
    inner: ureq::http::Response<ureq::Body>,
    /// The address that gave it.
    pub url: Url,
}

impl Response {
    /// The HTTP status, such as 200.
    pub fn status(&self) -> u16 {
        self.inner.status().as_u16()
    }

    /// A header's value, if it is there and is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.inner.headers().get(name)?.to_str().ok()?.trim())
    }

    /// Every value of a header that can come more than once.
    pub fn headers(&self, name: &str) -> impl Iterator<Item = &str> {
        self.inner.headers().get_all(name).iter().filter_map(|value| value.to_str().ok())
    }

    /// The body, as it arrives.
    pub fn into_body(self) -> impl Read + Send + 'static {
        self.inner.into_body().into_reader()
    }

    /// The error for a status that the caller did not expect.
    pub fn unexpected_status(&self) -> AttemptError {
        let reason = format!("the server answered {}", self.inner.status());
        match self.status() {
            408 | 429 | 500 | 502..=504 | 520..=527 => {
                AttemptError::Temporary(reason, self.retry_after())
            }
            401 | 403 => AttemptError::Permanent(format!(
                "{reason}; credentials go in the address or in .netrc"
            )),
            _ => AttemptError::Permanent(reason),
        }
    }

    /// The header holds either a number of seconds or a date.
    fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?;
        text.parse().ok().map(Duration::from_secs).or_else(|| {
            let date = httpdate::parse_http_date(text).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        })
    }
}

impl Client {
    /// A client that stops reading files once it has downloaded more than `budget` bytes of them.
    pub fn new(settings: Settings, budget: Option<u64>) -> Self {
        let (connector, budget) = (Connector::new(settings), budget.unwrap_or(u64::MAX));
        Self { connector, downloaded: 0.into(), budget, opened: 0.into(), login: None }
    }

    /// The same client, which asks `login` for credentials whenever a request is refused.
    pub fn with_login(self, login: impl Login + 'static) -> Self {
        Self { login: Some(Box::new(login)), ..self }
    }

    /// The bytes of files downloaded so far.
    pub fn downloaded(&self) -> u64 {
        self.downloaded.load(Relaxed)
    }

    /// The whole size of the files that those bytes are from.
    pub fn opened(&self) -> u64 {
        self.opened.load(Relaxed)
    }

    /// Sends these credentials with every later request to the address's origin, and to no other.
    pub fn authorize(&self, url: &Url, credentials: &Credentials) {
        self.connector.authorize(url, credentials);
    }

    /// Does the same for a user name and password in the address, and returns it without them.
    pub fn take_credentials(&self, url: Url) -> Url {
        self.connector.take_credentials(url)
    }

    /// Whether a request to this address would carry credentials, which `.netrc` can also supply.
    pub fn has_credentials(&self, url: &Url) -> bool {
        self.connector.authorization(url).is_some()
    }

    /// Makes one attempt at a GET request, through any redirects.
    pub fn get(
        &self,
        url: &Url,
        headers: &[(&str, &str)],
    ) -> std::result::Result<Response, AttemptError> {
        let response = self.follow_redirects(url, headers)?;
        match &self.login {
            Some(login) if response.status() == 401 && login.answer(self, &response)? => {
                self.follow_redirects(url, headers)
            }
            _ => Ok(response),
        }
    }

    /// Makes one attempt at posting a form. No redirect is followed, since the form may hold a secret.
    pub fn post_form(
        &self,
        url: &Url,
        fields: &[(&str, &str)],
    ) -> std::result::Result<Response, AttemptError> {
        let agent = self.connector.agent(url);
        let agent = agent.map_err(|error| AttemptError::Permanent(error.to_string()))?;
        let inner = agent.post(url.as_str()).send_form(fields.iter().copied())?;
        tracing::debug!(status = inner.status().as_u16(), "POST {}", shown(url));
        Ok(Response { inner, url: url.clone() })
    }

    fn follow_redirects(
        &self,
        url: &Url,
        headers: &[(&str, &str)],
    ) -> std::result::Result<Response, AttemptError> {
        let permanent = |reason: &str| AttemptError::Permanent(reason.to_owned());
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            if !matches!(url.scheme(), "http" | "https") {
                return Err(permanent("only http and https addresses are read"));
            }
            url = self.take_credentials(url);
            url.set_fragment(None);
            let agent =
                self.connector.agent(&url).map_err(|error| permanent(&error.to_string()))?;
            let mut request = agent.get(url.as_str());
            for (name, value) in headers {
                request = request.header(*name, *value);
            }
            if let Some(value) = self.connector.authorization(&url) {
                request = request.header("authorization", value);
            }
            let response = Response { inner: request.call()?, url };
            tracing::debug!(status = response.status(), "GET {}", shown(&response.url));
            let is_redirect = matches!(response.status(), 301..=303 | 307 | 308);
            let Some(next) = response.header("location").filter(|_| is_redirect) else {
                return Ok(response);
            };
            url = response
                .url
                .join(next)
                .map_err(|_| permanent("it redirects to an invalid address"))?;
        }
        Err(permanent(&format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    /// Calls `attempt` until it succeeds, fails for good, or has used up the retries.
    pub fn with_retries<T>(
        &self,
        url: &Url,
        mut attempt: impl FnMut() -> std::result::Result<T, AttemptError>,
    ) -> Result<T> {
        let mut attempts = Attempts::default();
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(error) => attempts.after_failure(error, url, &self.connector.settings)?,
            }
        }
    }
}
