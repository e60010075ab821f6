//! Spreads a log's blocks over threads, and reads closely only what is new in each.

use std::io::Read;
use std::ops::Range;
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use crate::blocks::{AFTER, BEFORE, Block, Blocks, count, line_start};
use crate::filter::{Filter, Found};
use crate::lines::{self, Line};
use crate::memory::{Likeness, Memory, Outcome};
use crate::tally::Tally;
use crate::{Log, journal, passage};

/// So much of a log's start is read line by line.
const READ_IN_FULL: usize = 256 << 10;
/// One thread reads the input, and cannot feed more.
const MAX_THREADS: usize = 6;
/// In a longer line, only the bytes around a phrase are read.
const MAX_LINE: usize = 1 << 10;
const AROUND: usize = 64;

/// The log, and the first line of it that holds binary data.
pub fn read(name: &str, text: impl Read) -> (Log, Option<u64>) {
    let mut blocks = Blocks::new(text);
    let first = blocks.fill(Vec::new());
    let tallies = match blocks.is_done() {
        true => vec![Reader::over([first], drop)],
        false => spread(first, &mut blocks),
    };
    let log = Log {
        name: name.to_owned(),
        lines: blocks.lines(),
        sightings: Tally::merge(tallies),
        damage: blocks.error.map(|error| error.to_string()),
    };
    (log, blocks.binary_line)
}

fn spread(first: Block, blocks: &mut Blocks<impl Read>) -> Vec<Tally> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let (send, full) = mpsc::sync_channel(threads);
    let (give_back, empty) = mpsc::channel();
    let full = Mutex::new(full);
    let take = || full.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
    let work = || Reader::over(std::iter::from_fn(take), |bytes| drop(give_back.send(bytes)));
    let rest = std::iter::from_fn(|| {
        (!blocks.is_done()).then(|| blocks.fill(empty.try_recv().unwrap_or_default()))
    });
    let all = [first].into_iter().chain(rest);
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads)
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
            .collect();
        if workers.is_empty() {
            return vec![Reader::over(all, drop)];
        }
        // A worker ends early only by a panic, which joining it passes on.
        for block in all.take_while(|_| !workers.iter().any(|it| it.is_finished())) {
            let _ = send.send(block);
        }
        drop(send);
        let joined = workers.into_iter().map(|worker| worker.join());
        joined.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

#[derive(Default)]
struct Reader {
    tally: Tally,
    memory: Memory,
}

impl Reader {
    fn over(blocks: impl IntoIterator<Item = Block>, done: impl Fn(Vec<u8>)) -> Tally {
        let (mut reader, mut anchors) = (Self::default(), Vec::new());
        for mut block in blocks {
            if block.is_journal {
                journal::spell_out(&mut block.bytes);
            }
            let read = match block.offset {
                0 if block.own.end > READ_IN_FULL => {
                    line_start(&block.bytes, READ_IN_FULL, block.end_of_line)
                }
                0 => block.own.end,
                _ => 0,
            };
            if read > 0 {
                reader.read_closely(&block, 0..read, 1);
            }
            // A close reading takes only so much from one line.
            if read < block.own.end
                || block.bytes.split(|it| *it == b'\n').any(|it| it.len() > MAX_LINE)
            {
                anchors.clear();
                Filter::get().find(&block.bytes, &mut anchors);
                anchors.retain(|(at, _)| block.own.contains(at));
                reader.skim(&block, &anchors, read);
            }
            done(block.bytes);
        }
        reader.tally
    }

    /// Visits the lines with anchors. Of those before `read`, only the long ones are left to do.
    fn skim(&mut self, block: &Block, mut anchors: &[Found], read: usize) {
        let (bytes, mut room) = (&block.bytes, Vec::new());
        let (mut line, mut counted) = (block.line, block.own.start);
        while let Some(&(at, _)) = anchors.first() {
            let (unit, is_line) = unit(bytes, at);
            let within;
            (within, anchors) =
                anchors.split_at(anchors.iter().take_while(|it| it.0 < unit.end).count());
            if is_line && unit.end < read {
                continue;
            }
            if line < block.last_line && counted < unit.start {
                line += count(block.end_of_line, &bytes[counted..unit.start]);
                counted = unit.start;
            }
            let likeness = Likeness::of(&bytes[unit.clone()], within, bytes, &mut room);
            match self.memory.recall(&likeness) {
                Some(outcome) => outcome.iter().for_each(|(place, earlier)| {
                    self.tally.repeat(*place, line.saturating_sub(*earlier))
                }),
                None => {
                    let outcome = self.read_closely(block, unit, line);
                    self.memory.note(&likeness, &outcome);
                }
            }
        }
    }

    /// Reads the bytes, which start in this line, with those around them.
    fn read_closely(&mut self, block: &Block, own: Range<usize>, line: u64) -> Outcome {
        let around = own.start.saturating_sub(BEFORE)..block.bytes.len().min(own.end + AFTER);
        let first = line - count(block.end_of_line, &block.bytes[around.start..own.start]);
        let lines = lines::split(&block.bytes[around.clone()], first, block.end_of_line);
        let own = own.start - around.start..own.end - around.start;
        let is_own = |line: &Line, at: usize| {
            // Cleaning has taken bytes out of the line, from before this place or after it.
            let earliest = line.start + at;
            earliest <= own.end && own.start <= earliest + line.lost
        };
        let mut outcome = Vec::new();
        for (mut sighting, is_own) in passage::read(&lines, is_own) {
            sighting.offset += block.offset + around.start as u64;
            let place = self.tally.add(&sighting).filter(|_| is_own);
            outcome.extend(place.map(|place| (place, line.saturating_sub(sighting.line))));
        }
        outcome.sort_unstable();
        outcome.dedup();
        outcome
    }
}

/// The line around an anchor or, if that is long, the bytes around it; and which of the two.
fn unit(bytes: &[u8], at: usize) -> (Range<usize>, bool) {
    let (from, to) = (at.saturating_sub(MAX_LINE), bytes.len().min(at + MAX_LINE));
    let start = memchr::memrchr2(b'\n', b'\r', &bytes[from..at]).map(|found| from + found + 1);
    let end = memchr::memchr2(b'\n', b'\r', &bytes[at..to]).map(|found| at + found);
    match (start, end) {
        (Some(start), Some(end)) => (start..end.max(at + 1), true),
        _ => {
            let (start, end) = (start.unwrap_or(0), end.unwrap_or(to));
            (start.max(at.saturating_sub(AROUND))..end.clamp(at + 1, at + 2 * AROUND), false)
        }
    }
}
