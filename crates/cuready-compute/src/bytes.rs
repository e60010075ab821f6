//! Bytes in the host's memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{Advice, MmapMut};

use crate::{Result, host_memory};

const HUGE_PAGE: usize = 2 << 20;

type Owner<'a> = Arc<dyn AsRef<[u8]> + Send + Sync + 'a>;

/// Turns a host address back into a pointer. Commands hold addresses as integers, so that they are
/// the same for the CPU and a GPU.
pub fn pointer<T>(address: isize) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// Shared bytes in any number of pieces, so that joining and slicing copy nothing.
#[derive(Clone, Default)]
pub struct Rope<'a> {
    /// For each piece: its offset in the whole, the object that owns its bytes, and its range in
    /// that object.
    pieces: Vec<(usize, Owner<'a>, Range<usize>)>,
    len: usize,
    /// Whether the runtime allocated these bytes for a result, so that they are no part of an
    /// input.
    is_own: bool,
}

impl<'a> Rope<'a> {
    pub fn of(owner: impl AsRef<[u8]> + Send + Sync + 'a) -> Self {
        let (len, mut rope) = (owner.as_ref().len(), Self::default());
        rope.push(Arc::new(owner), 0..len);
        rope
    }

    pub fn own(buffer: HostBuffer) -> Self {
        Self { is_own: true, ..Self::of(buffer) }
    }

    pub fn is_own(&self) -> bool {
        self.is_own
    }

    fn push(&mut self, owner: Owner<'a>, range: Range<usize>) {
        let len = range.len();
        if len > 0 {
            self.pieces.push((self.len, owner, range));
            self.len += len;
        }
    }

    pub fn append(&mut self, other: Self) {
        other.pieces.into_iter().for_each(|(_, owner, range)| self.push(owner, range));
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn slice(&self, wanted: Range<usize>) -> Self {
        let first = self.pieces.partition_point(|(at, _, range)| at + range.len() <= wanted.start);
        let mut rope = Self::default();
        for (at, owner, range) in
            self.pieces[first..].iter().take_while(|(offset, ..)| *offset < wanted.end)
        {
            let (from, to) = (wanted.start.saturating_sub(*at), range.len().min(wanted.end - at));
            rope.push(owner.clone(), range.start + from..range.start + to);
        }
        rope
    }

    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces.iter().map(|(_, owner, range)| &(**owner).as_ref()[range.clone()])
    }

    /// The bytes, if they are in one piece.
    pub fn whole(&self) -> Option<&[u8]> {
        // An empty slice must be aligned too.
        let nothing = bytemuck::cast_slice::<u64, u8>(&[]);
        (self.pieces.len() <= 1).then(|| self.parts().next().unwrap_or(nothing))
    }

    pub fn copy_to(&self, mut out: &mut [u8]) {
        for part in self.parts() {
            let here;
            (here, out) = out.split_at_mut(part.len());
            here.copy_from_slice(part);
        }
    }

    /// The same bytes, which are copied only if they are in several pieces.
    pub fn in_one_piece(&self) -> Result<Self> {
        if self.whole().is_some() { Ok(self.clone()) } else { self.copied() }
    }

    /// A contiguous copy, which nothing else holds.
    pub fn copied<'b>(&self) -> Result<Rope<'b>> {
        let mut buffer = HostBuffer::new(self.len)?;
        self.copy_to(buffer.as_mut());
        Ok(Rope::own(buffer))
    }
}

/// Zeroed bytes, aligned for any value.
pub struct HostBuffer {
    storage: Storage,
    len: usize,
}

enum Storage {
    Heap(Vec<u64>),
    /// A large buffer uses huge pages, because faulting small pages in costs more than filling
    /// them. It starts at this offset.
    HugePages(MmapMut, usize),
}

/// A different offset for each large buffer. If all began on a huge page, the same item of each would
/// have the same low address bits, and Intel's processors make a load wait for any such store.
fn next_offset() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    COUNT.fetch_add(1, Ordering::Relaxed) % 16 * (4096 + 256)
}

impl HostBuffer {
    pub fn new(len: usize) -> Result<Self> {
        let storage = host_memory::allocate(len, || {
            if len < 2 * HUGE_PAGE {
                return bytemuck::try_zeroed_vec(len.div_ceil(8)).ok().map(Storage::Heap);
            }
            let (offset, whole) = (next_offset(), len.checked_next_multiple_of(HUGE_PAGE)?);
            let pages =
                MmapMut::map_anon(len.checked_add(offset)?.checked_next_multiple_of(HUGE_PAGE)?)
                    .ok()?;
            // What the offset pushes beyond this stays in small pages, so it takes no more memory.
            let _ = pages.advise_range(Advice::HugePage, 0, whole);
            Some(Storage::HugePages(pages, offset))
        })?;
        Ok(Self { storage, len })
    }
}

impl AsRef<[u8]> for HostBuffer {
    fn as_ref(&self) -> &[u8] {
        match &self.storage {
            Storage::Heap(words) => &bytemuck::cast_slice(words)[..self.len],
            Storage::HugePages(pages, offset) => &pages[*offset..][..self.len],
        }
    }
}

impl AsMut<[u8]> for HostBuffer {
    fn as_mut(&mut self) -> &mut [u8] {
        match &mut self.storage {
            Storage::Heap(words) => &mut bytemuck::cast_slice_mut(words)[..self.len],
            Storage::HugePages(pages, offset) => &mut pages[*offset..][..self.len],
        }
    }
}
