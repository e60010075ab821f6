//! The memory through which a kernel reports a failure, and prints. It is an array of 64-bit words,
//! whose header starts as zeros. The host reads it after the launch.

use std::fmt::Write;

use cuready_expr::{DType, NumberKind};

/// One more than the index of the first failure's message. Its values follow: an index and a size,
/// and then the thread's and the block's positions.
pub(crate) const FAILURE: usize = 0;
/// How many words the kernel has tried to print. They follow the header: for each line, one more
/// than the index of its message, and then its values.
pub(crate) const PRINTED: usize = FAILURE + 9;
/// The number of words that must start as zeros.
pub const HEADER: usize = PRINTED + 1;
/// The room for printed words.
pub(crate) const CAPACITY: usize = 1 << 18;

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Text(String),
    Number(DType),
}

#[derive(Clone, Debug)]
pub(crate) enum Message {
    Print(Vec<Piece>),
    /// An index is out of bounds on this axis, at this place in the source.
    Index(usize, String),
    /// An exception's class, its text, and the place.
    Raise(String, String, String),
    /// Only a place, for an error that the CPU's scheduler may find.
    Place(String),
}

/// An exception that a kernel raised.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Failure {
    /// The name of its class in Python.
    pub class: String,
    /// What happened, in which thread, and on which line.
    pub text: String,
}

/// What a kernel can write to its log.
#[derive(Clone, Debug, Default)]
pub struct Messages(pub(crate) Vec<Message>);

impl Messages {
    pub(crate) fn prints(&self) -> bool {
        self.0.iter().any(|message| matches!(message, Message::Print(_)))
    }

    pub(crate) fn place(&self, message: usize) -> &str {
        if let Message::Place(place) = &self.0[message] { place } else { "" }
    }

    /// The number of words that the log needs.
    pub fn log_len(&self) -> usize {
        HEADER + if self.prints() { CAPACITY } else { 0 }
    }

    /// The number of words that a launch has filled, given the log's header.
    pub fn filled_len(&self, header: &[u64]) -> usize {
        self.log_len().min(HEADER.saturating_add(header[PRINTED] as usize))
    }

    fn named(&self, word: u64) -> Option<&Message> {
        self.0.get(usize::try_from(word).ok()?.checked_sub(1)?)
    }

    /// The first failure in a log.
    pub fn failure(&self, log: &[u64]) -> Option<Failure> {
        let [index, size, thread @ .., x, y, z] = &log[FAILURE + 1..PRINTED] else { return None };
        let (class, what, place) = match self.named(log[FAILURE])? {
            Message::Index(axis, place) => {
                let index = index.cast_signed();
                (
                    "IndexError",
                    format!("index {index} is out of bounds for axis {axis} with size {size}"),
                    place,
                )
            }
            Message::Raise(class, text, place) => (class.as_str(), text.clone(), place),
            Message::Print(_) | Message::Place(_) => return None,
        };
        let what = if what.is_empty() { what } else { what + ", " };
        let text = format!("{what}in thread {thread:?} of block {:?}\n{place}", [x, y, z]);
        Some(Failure { class: class.to_owned(), text })
    }

    /// What a log says was printed.
    pub fn printed(&self, log: &[u64]) -> String {
        let (mut words, mut text) = (log[HEADER..self.filled_len(log)].iter(), String::new());
        while let Some(Message::Print(pieces)) = words.next().and_then(|&word| self.named(word)) {
            for piece in pieces {
                match piece {
                    Piece::Text(piece) => text += piece,
                    Piece::Number(dtype) => {
                        write_number(&mut text, *dtype, words.next().copied().unwrap_or(0))
                    }
                }
            }
        }
        if log[PRINTED] > CAPACITY as u64 {
            text += "(the kernel printed more than this, which was dropped)\n";
        }
        text
    }
}

/// Floats have six decimals, as Numba prints them.
fn write_number(text: &mut String, dtype: DType, bits: u64) {
    let _ = match dtype.kind() {
        NumberKind::Bool => write!(text, "{}", if bits == 0 { "False" } else { "True" }),
        NumberKind::Signed => write!(text, "{}", bits.cast_signed()),
        NumberKind::Unsigned => write!(text, "{bits}"),
        NumberKind::Float | NumberKind::Complex => {
            write!(text, "{}", format!("{:.6}", f64::from_bits(bits)).to_lowercase())
        }
    };
}
