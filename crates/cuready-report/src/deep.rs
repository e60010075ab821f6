//! What `--deep` found on one GPU.

use cuready_diagnose::host::deep::Outcome;
use cuready_model::host::{Snapshot, deep};
use schemars::JsonSchema;
use serde::Serialize;

/// What `--deep` found on one GPU. A part that did not run is null or empty. Rates are in bytes a second.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DeepTest")]
pub struct Deep {
    /// What became of the GPU's own tests. Those of its peers have their own results.
    pub result: DeepResult,
    /// Why they were skipped or are incomplete.
    pub reason: Option<&'static str>,
    /// The patterns over its memory.
    pub memory: Option<Memory>,
    /// Each kind of arithmetic.
    pub arithmetic: Vec<Arithmetic>,
    /// The measured clock of its multiprocessors, in hertz.
    pub clock: Option<u64>,
    /// The copies from the host.
    pub upload: Option<Transfer>,
    /// The copies to the host.
    pub download: Option<Transfer>,
    /// Its PCIe link under load.
    pub link: Option<Link>,
    /// Its access to the memory of each other GPU that passed.
    pub peers: Vec<Peer>,
}

/// What became of a deep test.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeepResult {
    /// Every part ran, and all that came back was right. A slow part has a finding.
    Passed,
    /// Something came back wrong, or the driver failed.
    Failed,
    /// It was not run.
    Skipped,
    /// Nothing was wrong as far as it went.
    Incomplete,
}

/// The patterns over a GPU's memory.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DeepMemory")]
pub struct Memory {
    /// How many bytes were tested.
    pub bytes: u64,
    /// How many were free.
    pub free_bytes: u64,
    /// The rate of the reads and writes together, over the whole test.
    pub rate: u64,
    /// The rate that the memory's clock and width allow.
    pub rated: Option<u64>,
    /// What was read back wrongly, or null.
    pub faults: Option<Faults>,
}

/// One kind of arithmetic.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DeepArithmetic")]
pub struct Arithmetic {
    /// `integer`, `fp32`, `fp64` or `tensor`.
    pub kind: &'static str,
    /// How many multiprocessors the GPU has.
    pub multiprocessors: u32,
    /// How many of them ran it.
    pub covered: u32,
    /// How many results were wrong.
    pub wrong: u64,
    /// The `%smid` of each multiprocessor that gave one of them.
    pub wrong_multiprocessors: Vec<u32>,
}

/// Data that was sent in one direction.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DeepTransfer")]
pub struct Transfer {
    /// The best rate.
    pub rate: u64,
    /// What arrived wrongly, or null.
    pub faults: Option<Faults>,
}

/// A PCIe link.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DeepLink")]
pub struct Link {
    /// Its generation.
    pub generation: u32,
    /// Its lanes.
    pub width: u32,
}

/// A GPU's access to another's memory.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DeepPeer")]
pub struct Peer {
    /// The other GPU's index.
    pub index: usize,
    /// What became of the test.
    pub result: DeepResult,
    /// Why it was skipped or is incomplete.
    pub reason: Option<&'static str>,
    /// The rate of the writes, and the faults of the writes and the reads.
    pub transfer: Option<Transfer>,
}

/// The 64-bit words that were wrong.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DeepFaults")]
pub struct Faults {
    /// How many reads were wrong. Counting ends at a million.
    pub count: u64,
    /// Each bit that was wrong in any of them, in hexadecimal.
    pub flipped_bits: String,
    /// The first few.
    pub first: Vec<WrongWord>,
}

/// One word that was wrong.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DeepWrongWord")]
pub struct WrongWord {
    /// Its offset in bytes within what was tested, which is not a physical address.
    pub offset: u64,
    /// The bits that differ, in hexadecimal.
    pub flipped_bits: String,
}

impl Deep {
    pub(super) fn of(snapshot: &Snapshot, index: usize) -> Option<Self> {
        let test = snapshot.deep.as_ref()?;
        let gpu = test.gpus.get(index)?;
        let outcome = Outcome::of_gpu(gpu, snapshot);
        let arithmetic = gpu.arithmetic.iter().map(|test| Arithmetic {
            kind: test.kind.word(),
            multiprocessors: gpu.rating.multiprocessors,
            covered: test.covered,
            wrong: test.wrong,
            wrong_multiprocessors: test.wrong_multiprocessors.clone(),
        });
        let peers = test.pairs.iter().filter(|pair| pair.from == index).map(|pair| {
            let outcome = Outcome::of_pair(pair, snapshot);
            let transfer = pair.transfer.as_ref().map(Transfer::of);
            Peer { index: pair.to, result: (&outcome).into(), reason: outcome.reason(), transfer }
        });
        Some(Self {
            result: (&outcome).into(),
            reason: outcome.reason(),
            memory: gpu.memory.as_ref().map(|memory| Memory {
                bytes: memory.bytes,
                free_bytes: memory.free_bytes,
                rate: memory.rate,
                rated: gpu.rating.memory_rate,
                faults: Faults::of(&memory.faults),
            }),
            arithmetic: arithmetic.collect(),
            clock: gpu.clock,
            upload: gpu.upload.as_ref().map(Transfer::of),
            download: gpu.download.as_ref().map(Transfer::of),
            link: gpu.link.map(|link| Link { generation: link.generation, width: link.width }),
            peers: peers.collect(),
        })
    }
}

impl From<&Outcome> for DeepResult {
    fn from(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Passed => Self::Passed,
            Outcome::Failed => Self::Failed,
            Outcome::Skipped(_) => Self::Skipped,
            Outcome::Incomplete(_) => Self::Incomplete,
        }
    }
}

impl Transfer {
    fn of(transfer: &deep::Transfer) -> Self {
        Self { rate: transfer.rate, faults: Faults::of(&transfer.faults) }
    }
}

impl Faults {
    fn of(faults: &deep::Faults) -> Option<Self> {
        // As text, because many readers of JSON keep only 53 bits of a number.
        let hex = |bits: u64| format!("{bits:#018x}");
        let first = (faults.first.iter())
            .map(|word| WrongWord { offset: word.offset, flipped_bits: hex(word.flipped_bits) });
        (faults.count > 0).then(|| Self {
            count: faults.count,
            flipped_bits: hex(faults.flipped_bits),
            first: first.collect(),
        })
    }
}
