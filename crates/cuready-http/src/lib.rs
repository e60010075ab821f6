//! The HTTP client that every remote source shares. It is the only code that uses the network.
//!
//! A [`Client`] follows redirects, retries, and honours proxies and certificates. It sends
//! [`Credentials`] only to the origin that they were given for, and no error message holds one. A
//! [`RemoteFile`] is read in ranges, and resumes where a connection broke.

pub mod address;
mod client;
mod connect;
mod download;
mod retry;

use std::path::PathBuf;

pub use client::{Client, Login, Response};
pub use connect::{Credentials, Settings, variable};
pub use download::{HEAD_LEN, RemoteFile, read_ahead};
pub use retry::AttemptError;

type Result<T> = std::result::Result<T, Error>;

/// Why something could not be fetched.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The downloads have reached their budget.
    #[error("the download budget is spent")]
    OverBudget,
    /// An address is not valid. This holds what to call it, because it may contain a password.
    #[error("{0} is not an http or https address")]
    BadAddress(String),
    /// The same, where the likely reason is a password that is not percent-encoded.
    #[error(
        "{0} is not an http or https address; in a user name or password write / as %2F, \
         # as %23, ? as %3F and a space as %20, and after the host write @ as %40"
    )]
    BadCredentials(String),
    /// The proxy's address is not valid.
    #[error("the proxy's address is not a URL; a password in it must be percent-encoded")]
    BadProxy,
    /// A file of certificates cannot be read, for this reason.
    #[error("the certificates in {}: {}", .0.display(), .1)]
    UnreadableCertificates(PathBuf, String),
    /// A file or a folder has no certificate.
    #[error("{} holds no certificate in PEM form", .0.display())]
    NoCertificate(PathBuf),
    /// A client certificate's file has no key.
    #[error("{} holds no private key", .0.display())]
    NoPrivateKey(PathBuf),
    /// The last attempt at a request failed.
    #[error("{url}: {reason}")]
    Request {
        /// The address, without its credentials and query.
        url: String,
        /// What went wrong.
        reason: String,
    },
}
