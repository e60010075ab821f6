//! The cached partitions on one device.

use std::collections::{BTreeMap, HashMap};

use crate::sync::BriefLock;
use crate::worker::{Batch, Value};

/// A cache's number, and a partition's.
pub type Key = (u64, usize);

pub struct Shelf {
    capacity: usize,
    /// Partitions are dropped only after it is unlocked, since freeing one can wait for a GPU's pool.
    contents: BriefLock<Contents>,
}

#[derive(Default)]
struct Contents {
    entries: BTreeMap<Key, Entry>,
    /// The keys by their last use, oldest first.
    uses: BTreeMap<u64, Key>,
    clock: u64,
    /// The bytes in each cache, and in all.
    sizes: HashMap<u64, usize>,
    size: usize,
}

struct Entry {
    batch: Batch<'static>,
    size: usize,
    last_use: u64,
}

impl Contents {
    fn insert(&mut self, key: Key, batch: Batch<'static>, size: usize) {
        self.clock += 1;
        self.uses.insert(self.clock, key);
        self.entries.insert(key, Entry { batch, size, last_use: self.clock });
        *self.sizes.entry(key.0).or_default() += size;
        self.size += size;
    }

    fn remove(&mut self, key: Key) -> Option<Entry> {
        let entry = self.entries.remove(&key)?;
        self.uses.remove(&entry.last_use);
        self.sizes.entry(key.0).and_modify(|size| *size -= entry.size);
        self.size -= entry.size;
        Some(entry)
    }
}

impl Shelf {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, contents: BriefLock::default() }
    }

    pub fn get(&self, key: Key) -> Option<Batch<'static>> {
        let mut contents = self.contents.lock();
        let Entry { batch, size, .. } = contents.remove(key)?;
        contents.insert(key, batch.clone(), size);
        Some(batch)
    }

    /// Makes room at the cost of other caches alone. A dataset that does not fit would otherwise
    /// push each of its partitions out just before it is needed.
    pub fn put(&self, key: Key, batch: Batch<'static>) {
        let size: usize = batch.columns.values().map(Value::len).sum();
        // Declared before the guard, and so dropped after it.
        let mut dropped = Vec::new();
        let mut contents = self.contents.lock();
        dropped.extend(contents.remove(key));
        if contents.sizes.get(&key.0).unwrap_or(&0) + size > self.capacity {
            return;
        }
        while contents.size + size > self.capacity
            && let Some(&oldest) = contents.uses.values().find(|other| other.0 != key.0)
        {
            dropped.extend(contents.remove(oldest));
        }
        contents.insert(key, batch, size);
    }

    /// Whether there was a partition to drop.
    pub fn drop_oldest(&self) -> bool {
        let mut contents = self.contents.lock();
        let oldest = contents.uses.values().next().copied().and_then(|key| contents.remove(key));
        drop(contents);
        oldest.is_some()
    }

    pub fn release(&self, cache: u64) {
        // One at a time, because a list of them would need memory just when there may be none.
        let take_one = || {
            let mut contents = self.contents.lock();
            let (&key, _) = contents.entries.range((cache, 0)..=(cache, usize::MAX)).next()?;
            contents.remove(key)
        };
        while take_one().is_some() {}
        self.contents.lock().sizes.remove(&cache);
    }

    pub fn size(&self) -> usize {
        self.contents.lock().size
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::Rope;

    #[test]
    fn room_is_made_from_other_caches_and_the_least_recently_used_goes_first() {
        let column = ("x".to_owned(), Value::Host(Rope::of([0; 10])));
        let (shelf, batch) = (Shelf::new(30), Batch { rows: 10, columns: [column].into() });
        let put = |key| shelf.put(key, batch.clone());
        let has = |keys: [Key; 2]| keys.map(|key| shelf.get(key).is_some());
        [(1, 0), (1, 1), (2, 0), (1, 0), (2, 1)].into_iter().for_each(put);
        assert_eq!(has([(1, 0), (1, 1)]), [true, false]);
        [(2, 2), (2, 3)].into_iter().for_each(put);
        assert_eq!((has([(2, 0), (2, 3)]), shelf.size()), ([true, false], 30));
        assert!(shelf.drop_oldest());
        assert_eq!(has([(2, 0), (2, 1)]), [true, false]);
        shelf.release(2);
        assert_eq!((shelf.size(), shelf.drop_oldest()), (0, false));
    }
}
