//! gzip, xz, lzma, zstd and bzip2 streams.

use std::io::{self, BufRead, Read};

use super::MAX_VERIFIED_DATA;
use crate::budget::Budget;
use crate::fault::{Fault, is_system_error};
use crate::unopened::is_named_like_code;
use crate::visit::{Outcome, Place, visit};
use crate::window::Window;

/// A decoder may take 2 GiB for its window, as `zstd --long=31` asks; `xz -9` takes 64 MiB.
const MAX_WINDOW_LOG: u32 = 31;
/// One wrong bit garbles a whole block of bzip2, whose checksum follows it. Few blocks hold more.
const BZIP2_BLOCK: u64 = 4 << 20;

/// A way of compressing a stream.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Codec {
    Gzip,
    Deflate,
    Xz,
    Lzma,
    Zstd,
    Bzip2,
}

impl Codec {
    /// The codec of a stream that starts so.
    pub fn recognise(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // lzma has no magic number. This is its header with the usual settings: the size of
            // the dictionary, then that of the output, which is unknown or under 1 TiB.
            [0x5d, 0, 0, a, b, _, _, _, _, _, 0xff, 0xff, 0xff, 0, ..]
            | [0x5d, 0, 0, a, b, _, _, _, _, _, 0, 0, 0, 0, ..]
                if u16::from_le_bytes([*a, *b]).is_power_of_two() && head[5..13] != [0; 8] =>
            {
                Some(Self::Lzma)
            }
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => Some(Self::Bzip2),
            _ => None,
        }
    }

    /// Decodes the input, and any further members that follow the first.
    pub fn decoder<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(GzipMembers(Some(flate2::bufread::GzDecoder::new(input)))),
            Self::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => {
                let stream = liblzma::stream::Stream::new_stream_decoder(
                    1 << MAX_WINDOW_LOG,
                    liblzma::stream::CONCATENATED,
                )?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
            }
            Self::Lzma => {
                let stream = liblzma::stream::Stream::new_lzma_decoder(1 << MAX_WINDOW_LOG)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
            }
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(MAX_WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }
}

/// Like flate2's `MultiGzDecoder`, but it accepts the zeros that tape blocking leaves at the end.
struct GzipMembers<R>(Option<flate2::bufread::GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let read = member.read(out)?;
            if read > 0 || out.is_empty() {
                return Ok(read);
            }
            let more = member.get_mut().fill_buf()?.first().is_some_and(|&byte| byte != 0);
            self.0 = self
                .0
                .take()
                .filter(|_| more)
                .map(|done| flate2::bufread::GzDecoder::new(done.into_inner()));
        }
        Ok(0)
    }
}

/// A decoder's output. It is charged to the budget, and its first error is kept: the readers above
/// would blame the file inside for it.
pub struct Decoded<'a> {
    decoder: Box<dyn Read + 'a>,
    budget: Option<&'a Budget>,
    error: Option<(io::ErrorKind, String)>,
}

impl<'a> Decoded<'a> {
    /// With no `budget`, the caller has charged for the output already.
    pub fn new(decoder: Box<dyn Read + 'a>, budget: Option<&'a Budget>) -> Self {
        Self { decoder, budget, error: None }
    }

    /// Why decoding stopped early, if it did.
    pub fn into_error(self) -> Option<String> {
        self.error.map(|(_, why)| why)
    }
}

fn describe(error: &io::Error) -> String {
    match error.to_string() {
        why if why.starts_with("truncated") || is_system_error(error) => why,
        _ if error.kind() == io::ErrorKind::UnexpectedEof => {
            "truncated: the compressed data ends early".to_owned()
        }
        why if why.starts_with("damaged") => why,
        why => format!("damaged: {why}"),
    }
}

impl Read for Decoded<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if let Some((kind, why)) = &self.error {
            return Err(io::Error::new(*kind, why.clone()));
        }
        let read = self
            .decoder
            .read(out)
            .inspect_err(|error| self.error = Some((error.kind(), describe(error))))?;
        if let Some(budget) = self.budget {
            budget.spend(read as u64).map_err(|fault| io::Error::other(fault.message))?;
        }
        Ok(read)
    }
}

/// Reads what a compressed file holds, under the same path.
pub fn read(codec: Codec, window: &mut Window, place: Place) -> Outcome {
    let mut decoded = Decoded::new(codec.decoder(&mut *window)?, Some(place.budget));
    let mut inner = Window::over_stream(&mut decoded, None);
    let mut outcome = visit(&mut inner, Place { depth: place.depth + 1, ..place });
    if !matches!(outcome, Ok(None)) {
        // The checksum comes last.
        outcome = inner.skip_to(u64::MAX).and(outcome);
    } else if place.is_target || is_named_like_code(place.path) {
        // Damage can garble the start long before a checksum tells.
        outcome = inner.skip_to(MAX_VERIFIED_DATA).and(outcome);
    } else if matches!(codec, Codec::Bzip2) {
        outcome = inner.skip_to(BZIP2_BLOCK).and(outcome);
    }
    match decoded.into_error() {
        Some(why) => Err(Fault::at(window.position(), why)),
        None => outcome,
    }
}
