//! A file on a server, read in spans that go on where a connection broke off.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use ureq::BodyReader;
use url::Url;

use crate::http::{Answer, Attempts, Client, Setback};
use crate::{Error, Result};

/// The first request asks for this much, which is all of a small file.
pub const HEAD_LEN: u64 = 128 << 10;
const CHUNK: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 8;

#[derive(Clone)]
pub struct Remote {
    client: Arc<Client>,
    url: Url,
    pub size: Option<u64>,
    pub serves_ranges: bool,
    /// What tells this file from one that replaces it.
    version: Option<String>,
    /// The first failure of any transfer. What reads a transfer would take it for damage.
    failure: Arc<OnceLock<Error>>,
}

/// Some of a remote file, as it arrives.
pub struct Transfer {
    remote: Remote,
    position: u64,
    end: Option<u64>,
    /// The open body, and the offset of its next byte.
    body: Option<(BodyReader<'static>, u64)>,
    /// Where the last failure was, and the attempts since there was real progress.
    setbacks: (u64, Attempts),
}

/// The start and the file's size, from `bytes 0-99/1000`.
fn content_range(answer: &Answer) -> Option<(u64, u64)> {
    let (span, size) = answer.header("content-range")?.strip_prefix("bytes ")?.split_once('/')?;
    Some((span.split_once('-')?.0.parse().ok()?, size.parse().ok()?))
}

/// Where the body starts, and the file's size if the server says.
fn extent(answer: &Answer) -> std::result::Result<(u64, Option<u64>), Setback> {
    match (answer.status(), content_range(answer)) {
        (200, _) => Ok((0, answer.header("content-length").and_then(|it| it.parse().ok()))),
        (206, Some((start, size))) => Ok((start, Some(size))),
        _ => Err(answer.refusal()),
    }
}

fn request(
    client: &Client,
    url: &Url,
    span: Option<Range<u64>>,
) -> std::result::Result<Answer, Setback> {
    let range = span.map(|it| format!("bytes={}-{}", it.start, it.end - 1));
    let headers: Vec<_> =
        range.iter().map(|it| ("range", &**it)).chain([("accept-encoding", "identity")]).collect();
    client.get(url, &headers)
}

impl Remote {
    /// Gives the transfer of the whole file too, which has not gone far if ranges are served.
    pub fn open(client: &Arc<Client>, url: &Url) -> Result<(Self, Transfer)> {
        let (answer, size) = client.persist(url, || {
            let mut answer = request(client, url, Some(0..HEAD_LEN))?;
            // Some servers refuse ranges, or do not know the size.
            if matches!(answer.status(), 400 | 416 | 501)
                || answer.status() == 206 && !matches!(content_range(&answer), Some((0, _)))
            {
                answer = request(client, url, None)?;
            }
            extent(&answer).map(|(_, size)| (answer, size))
        })?;
        client.opened.fetch_add(size.unwrap_or(0), Relaxed);
        let remote = Self {
            client: Arc::clone(client),
            url: url.clone(),
            size,
            serves_ranges: answer.status() == 206,
            version: answer.header("etag").map(Into::into),
            failure: Arc::default(),
        };
        let body = Some((answer.response.into_body().into_reader(), 0));
        let whole = Transfer { body, ..remote.transfer(0, size) };
        Ok((remote, whole))
    }

    fn transfer(&self, position: u64, end: Option<u64>) -> Transfer {
        Transfer {
            remote: self.clone(),
            position,
            end,
            body: None,
            setbacks: (position, Attempts::new()),
        }
    }

    /// Fails if any transfer has.
    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

impl cuready_scan::Ranges for Remote {
    fn size(&self) -> u64 {
        self.size.unwrap_or(0)
    }

    fn open(&self, span: Range<u64>) -> io::Result<Box<dyn Read + '_>> {
        let transfer = self.transfer(span.start, Some(span.end));
        Ok(if span.end - span.start > 4 * CHUNK as u64 {
            read_ahead(transfer)
        } else {
            Box::new(transfer)
        })
    }
}

impl Transfer {
    fn reopen(&self) -> std::result::Result<(BodyReader<'static>, u64), Setback> {
        let Remote { client, url, size, version, serves_ranges, .. } = &self.remote;
        let answer = request(
            client,
            url,
            self.end.filter(|_| *serves_ranges).map(|end| self.position..end),
        )?;
        let (start, size_now) = extent(&answer)?;
        let version_now = answer.header("etag");
        if size.zip(size_now).is_some_and(|it| it.0 != it.1)
            || version.as_deref().zip(version_now).is_some_and(|it| it.0 != it.1)
        {
            return Err(Setback::Final("the file changed while it was being read".into()));
        }
        if start > self.position {
            return Err(Setback::Final("the server sent another range than was asked for".into()));
        }
        Ok((answer.response.into_body().into_reader(), start))
    }

    fn attempt(&mut self, out: &mut [u8]) -> std::result::Result<usize, Setback> {
        let (mut body, mut at) = self.body.take().map_or_else(|| self.reopen(), Ok)?;
        let mut is_fresh = false;
        loop {
            // A server without ranges starts over, and what was had already is dropped.
            let wanted = if at < self.position {
                self.position - at
            } else {
                self.end.map_or(u64::MAX, |end| end - at)
            };
            let len = wanted.min(out.len() as u64) as usize;
            let read = body.read(&mut out[..len])?;
            self.remote.client.received.fetch_add(read as u64, Relaxed);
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
            if self.remote.client.received.load(Relaxed) > self.remote.client.budget {
                return Err(Error::OverBudget);
            }
            let setback = match self.attempt(out) {
                Ok(read) => return Ok(read),
                Err(setback) => setback,
            };
            if self.position - self.setbacks.0 >= CHUNK as u64 {
                self.setbacks = (self.position, Attempts::new());
            }
            self.setbacks.1.fail(&self.remote.client, &self.remote.url, setback)?;
        }
    }
}

impl Read for Transfer {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.next(out).map_err(|error| {
            io::Error::other(self.remote.failure.get_or_init(|| error).to_string())
        })
    }
}

/// A stream that another thread reads, so that receiving goes on while the bytes are inflated.
struct Ahead {
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    chunk: io::Cursor<Vec<u8>>,
}

/// Where no thread can be started, this gives the stream back as it is.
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
        Ok(()) => Box::new(Ahead { chunks, chunk: io::Cursor::default() }),
        Err(mpsc::SendError(stream)) => Box::new(stream),
    }
}

impl Read for Ahead {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Ok(chunk) = self.chunks.recv()
        {
            self.chunk = io::Cursor::new(chunk?);
        }
        self.chunk.read(out)
    }
}
