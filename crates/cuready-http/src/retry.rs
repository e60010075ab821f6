//! Which failures are worth another attempt, and how long to wait before it.

use std::thread;
use std::time::Duration;

use url::Url;

use crate::address::shown;
use crate::{Error, Result, Settings};

const DEFAULT_RETRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// If a server asks for a longer wait than this, the request fails instead.
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// Why one attempt at a request failed.
pub enum AttemptError {
    /// Another attempt may succeed, after any pause that the server asked for.
    Temporary(String, Option<Duration>),
    /// Another attempt would fail in the same way.
    Permanent(String),
}

impl From<ureq::Error> for AttemptError {
    fn from(error: ureq::Error) -> Self {
        use ureq::Error::*;
        let is_tls = |error: &std::io::Error| {
            error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>())
        };
        match error {
            // These would quote the address, with whatever secret its query holds.
            BadUri(_) | Http(_) => Self::Permanent("it is not a valid address".into()),
            Io(error) if is_tls(&error) => Self::Permanent(format!(
                "TLS failed: {error}; to trust another certificate, name its file in SSL_CERT_FILE"
            )),
            Io(error) => Self::Temporary(error.to_string(), None),
            Timeout(_) => Self::Temporary("it did not answer in time".into(), None),
            HostNotFound | ConnectionFailed | Protocol(_) => {
                Self::Temporary(error.to_string(), None)
            }
            _ => Self::Permanent(error.to_string()),
        }
    }
}

impl From<std::io::Error> for AttemptError {
    fn from(error: std::io::Error) -> Self {
        Self::Temporary(format!("the transfer broke off: {error}"), None)
    }
}

/// Counts the attempts at one request.
#[derive(Default)]
pub struct Attempts(u32);

impl Attempts {
    /// Waits until the next attempt is due, or returns the error if there is to be none.
    pub fn after_failure(
        &mut self,
        error: AttemptError,
        url: &Url,
        settings: &Settings,
    ) -> Result<()> {
        let reason = match error {
            AttemptError::Permanent(reason) => reason,
            AttemptError::Temporary(reason, Some(pause)) if pause > MAX_PAUSE => {
                format!("{reason}, and asks to be left alone for {} s", pause.as_secs())
            }
            AttemptError::Temporary(reason, _)
                if self.0 >= settings.retries.unwrap_or(DEFAULT_RETRIES) =>
            {
                format!("{reason} (attempts: {})", self.0 + 1)
            }
            AttemptError::Temporary(reason, pause) => {
                tracing::debug!(url = shown(url), "{reason}; trying again");
                thread::sleep(pause.unwrap_or_default().max(FIRST_PAUSE * (1 << self.0.min(6))));
                self.0 += 1;
                return Ok(());
            }
        };
        Err(Error::Request { url: shown(url), reason })
    }
}
