//! A file on a server, read in ranges. A transfer resumes where its connection broke.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use url::Url;

use crate::retry::Attempts;
use crate::{AttemptError, Client, Error, Response, Result};

type Body = Box<dyn Read + Send>;

/// The first request asks for this much, which is all of a small file.
pub const HEAD_LEN: u64 = 128 << 10;
const CHUNK: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 8;

/// A file on a server.
#[derive(Clone)]
pub struct RemoteFile {
    client: Arc<Client>,
    url: Url,
    /// Its size in bytes, if the server says.
    pub size: Option<u64>,
    /// Whether the server can send a part of it.
    pub serves_ranges: bool,
    /// Its ETag, which shows if the file is replaced while it is read.
    version: Option<String>,
    /// The first failure of any transfer. It is kept because the reader of a transfer sees only an
    /// I/O error, and would report a damaged file.
    failure: Arc<OnceLock<Error>>,
}

/// Some of a remote file, as it arrives.
struct Transfer {
    remote: RemoteFile,
    position: u64,
    end: Option<u64>,
    /// The open body, and the offset of its next byte.
    body: Option<(Body, u64)>,
    /// Where the last failure was, and the attempts since there was real progress.
    failures: (u64, Attempts),
}

/// The start and the file's size, from `bytes 0-99/1000`.
fn content_range(response: &Response) -> Option<(u64, u64)> {
    let (span, size) = response.header("content-range")?.strip_prefix("bytes ")?.split_once('/')?;
    Some((span.split_once('-')?.0.parse().ok()?, size.parse().ok()?))
}

/// Where the body starts, and the file's size if the server says.
fn extent(response: &Response) -> std::result::Result<(u64, Option<u64>), AttemptError> {
    match (response.status(), content_range(response)) {
        (200, _) => Ok((0, response.header("content-length").and_then(|len| len.parse().ok()))),
        (206, Some((start, size))) => Ok((start, Some(size))),
        _ => Err(response.unexpected_status()),
    }
}

fn request(
    client: &Client,
    url: &Url,
    span: Option<Range<u64>>,
) -> std::result::Result<Response, AttemptError> {
    let range = span.map(|span| format!("bytes={}-{}", span.start, span.end - 1));
    let headers: Vec<_> = range
        .iter()
        .map(|range| ("range", &**range))
        .chain([("accept-encoding", "identity")])
        .collect();
    client.get(url, &headers)
}

impl RemoteFile {
    /// Opens the file, and returns a reader of all of it too. If the server sends ranges, only
    /// [`HEAD_LEN`] bytes are requested until that reader goes past them.
    pub fn open(client: &Arc<Client>, url: &Url) -> Result<(Self, impl Read + Send + 'static)> {
        Self::open_with_head(client, url, HEAD_LEN)
    }

    /// The same, with `head_len` bytes in the first request. A caller that knows the file's size
    /// and will read all of it saves a request so.
    pub fn open_with_head(
        client: &Arc<Client>,
        url: &Url,
        head_len: u64,
    ) -> Result<(Self, impl Read + Send + 'static + use<>)> {
        let (response, size) = client.with_retries(url, || {
            let mut response = request(client, url, Some(0..head_len.max(1)))?;
            // Some servers refuse ranges, or do not know the size.
            if matches!(response.status(), 400 | 416 | 501)
                || response.status() == 206 && !matches!(content_range(&response), Some((0, _)))
            {
                response = request(client, url, None)?;
            }
            extent(&response).map(|(_, size)| (response, size))
        })?;
        client.opened.fetch_add(size.unwrap_or(0), Relaxed);
        let remote = Self {
            client: Arc::clone(client),
            url: url.clone(),
            size,
            serves_ranges: response.status() == 206,
            version: response.header("etag").map(Into::into),
            failure: Arc::default(),
        };
        let body = Some((Box::new(response.into_body()) as Body, 0));
        let whole = Transfer { body, ..remote.transfer(0, size) };
        Ok((remote, whole))
    }

    fn transfer(&self, position: u64, end: Option<u64>) -> Transfer {
        Transfer {
            remote: self.clone(),
            position,
            end,
            body: None,
            failures: (position, Attempts::default()),
        }
    }

    /// Fails if any transfer has.
    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// A reader of one range of the file.
    pub fn range(&self, span: Range<u64>) -> Box<dyn Read> {
        let transfer = self.transfer(span.start, Some(span.end));
        if span.end - span.start > 4 * CHUNK as u64 {
            read_ahead(transfer)
        } else {
            Box::new(transfer)
        }
    }
}

impl Transfer {
    fn reopen(&self) -> std::result::Result<(Body, u64), AttemptError> {
        let RemoteFile { client, url, size, version, serves_ranges, .. } = &self.remote;
        let response = request(
            client,
            url,
            self.end.filter(|_| *serves_ranges).map(|end| self.position..end),
        )?;
        let (start, size_now) = extent(&response)?;
        let version_now = response.header("etag");
        if size.zip(size_now).is_some_and(|(before, now)| before != now)
            || version.as_deref().zip(version_now).is_some_and(|(before, now)| before != now)
        {
            return Err(AttemptError::Permanent("the file changed while it was being read".into()));
        }
        if start > self.position {
            return Err(AttemptError::Permanent(
                "the server sent another range than was asked for".into(),
            ));
        }
        Ok((Box::new(response.into_body()) as Body, start))
    }

    fn attempt(&mut self, out: &mut [u8]) -> std::result::Result<usize, AttemptError> {
        let (mut body, mut at) = self.body.take().map_or_else(|| self.reopen(), Ok)?;
        let mut is_fresh = false;
        loop {
            // A server without ranges starts over, so the bytes that were already read are dropped.
            let wanted = if at < self.position {
                self.position - at
            } else {
                self.end.map_or(u64::MAX, |end| end - at)
            };
            let len = wanted.min(out.len() as u64) as usize;
            let read = body.read(&mut out[..len])?;
            self.remote.client.downloaded.fetch_add(read as u64, Relaxed);
            at += read as u64;
            if at > self.position || read == 0 && self.end.is_none() && at == self.position {
                (self.position, self.body) = (at, Some((body, at)));
                return Ok(read);
            }
            if read == 0 && is_fresh {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
            // A range can end before the span does, as the first one of a large file has.
            if read == 0 {
                ((body, at), is_fresh) = (self.reopen()?, true);
            }
        }
    }

    fn next(&mut self, out: &mut [u8]) -> Result<usize> {
        loop {
            self.remote.check()?;
            if out.is_empty() || Some(self.position) == self.end {
                return Ok(0);
            }
            if self.remote.client.downloaded.load(Relaxed) > self.remote.client.budget {
                return Err(Error::OverBudget);
            }
            let error = match self.attempt(out) {
                Ok(read) => return Ok(read),
                Err(error) => error,
            };
            if self.position - self.failures.0 >= CHUNK as u64 {
                self.failures = (self.position, Attempts::default());
            }
            self.failures.1.after_failure(
                error,
                &self.remote.url,
                &self.remote.client.connector.settings,
            )?;
        }
    }
}

impl Read for Transfer {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.next(out)
            .map_err(|error| io::Error::other(self.remote.failure.get_or_init(|| error).clone()))
    }
}

/// A stream that another thread reads, so that receiving goes on while the bytes are inflated.
struct ReadAhead {
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    chunk: io::Cursor<Vec<u8>>,
}

/// Reads the stream on another thread. If none can be started, returns the stream as it is.
pub fn read_ahead<R: Read + Send + 'static>(stream: R) -> Box<dyn Read> {
    let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
    let (hand_over, handed) = mpsc::channel::<R>();
    let receive = move || {
        let Ok(mut stream) = handed.recv() else { return };
        loop {
            let mut chunk = Vec::with_capacity(CHUNK);
            let read = (&mut stream).take(CHUNK as u64).read_to_end(&mut chunk);
            let is_last = !matches!(read, Ok(CHUNK));
            if sender.send(read.map(|_| chunk)).is_err() || is_last {
                return;
            }
        }
    };
    // A thread that fails to start drops its end of the channel.
    let _ = thread::Builder::new().spawn(receive);
    match hand_over.send(stream) {
        Ok(()) => Box::new(ReadAhead { chunks, chunk: io::Cursor::default() }),
        Err(mpsc::SendError(stream)) => Box::new(stream),
    }
}

impl Read for ReadAhead {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Ok(chunk) = self.chunks.recv()
        {
            self.chunk = io::Cursor::new(chunk?);
        }
        self.chunk.read(out)
    }
}
