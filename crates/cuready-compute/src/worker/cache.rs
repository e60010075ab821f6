//! The cached partitions on one device, of which the least recently used are evicted first.

use std::collections::{BTreeMap, HashMap};

use super::batch::{Batch, ColumnData};
use crate::sync::BriefLock;

/// The id of a cached dataset, and the index of one of its partitions.
pub type PartitionKey = (u64, usize);

pub struct PartitionCache {
    capacity: usize,
    /// Evicted partitions are dropped only after this is unlocked, because freeing one can wait for
    /// a GPU's pool.
    contents: BriefLock<Contents>,
}

#[derive(Default)]
struct Contents {
    entries: BTreeMap<PartitionKey, Entry>,
    /// The keys by their last use, oldest first.
    uses: BTreeMap<u64, PartitionKey>,
    clock: u64,
    /// The bytes that each dataset takes, and the total.
    sizes: HashMap<u64, usize>,
    size: usize,
}

struct Entry {
    batch: Batch<'static>,
    size: usize,
    last_use: u64,
}

impl Contents {
    fn insert(&mut self, key: PartitionKey, batch: Batch<'static>, size: usize) {
        self.clock += 1;
        self.uses.insert(self.clock, key);
        self.entries.insert(key, Entry { batch, size, last_use: self.clock });
        *self.sizes.entry(key.0).or_default() += size;
        self.size += size;
    }

    fn remove(&mut self, key: PartitionKey) -> Option<Entry> {
        let entry = self.entries.remove(&key)?;
        self.uses.remove(&entry.last_use);
        self.sizes.entry(key.0).and_modify(|size| *size -= entry.size);
        self.size -= entry.size;
        Some(entry)
    }
}

impl PartitionCache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, contents: BriefLock::default() }
    }

    pub fn get(&self, key: PartitionKey) -> Option<Batch<'static>> {
        let mut contents = self.contents.lock();
        let Entry { batch, size, .. } = contents.remove(key)?;
        contents.insert(key, batch.clone(), size);
        Some(batch)
    }

    /// Stores a partition, evicting only those of other datasets. A dataset that does not fit would
    /// otherwise evict each of its own partitions just before it is needed again.
    pub fn put(&self, key: PartitionKey, batch: Batch<'static>) {
        let size: usize = batch.columns.values().map(ColumnData::len).sum();
        // This is declared before the guard, so that it is dropped after it.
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

    /// Evicts the least recently used partition, and returns whether there was one.
    pub fn drop_oldest(&self) -> bool {
        let mut contents = self.contents.lock();
        let oldest = contents.uses.values().next().copied().and_then(|key| contents.remove(key));
        drop(contents);
        oldest.is_some()
    }

    /// Removes all the partitions of one dataset.
    pub fn release(&self, cache: u64) {
        // They are removed one at a time, because a list of them would need memory just when there
        // may be none.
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
        let column = (cuready_expr::Part::values_of("x"), ColumnData::Host(Rope::of([0; 10])));
        let (cache, batch) =
            (PartitionCache::new(30), Batch { rows: 10, columns: [column].into() });
        let put = |key| cache.put(key, batch.clone());
        let has = |keys: [PartitionKey; 2]| keys.map(|key| cache.get(key).is_some());
        [(1, 0), (1, 1), (2, 0), (1, 0), (2, 1)].into_iter().for_each(put);
        assert_eq!(has([(1, 0), (1, 1)]), [true, false]);
        [(2, 2), (2, 3)].into_iter().for_each(put);
        assert_eq!((has([(2, 0), (2, 3)]), cache.size()), ([true, false], 30));
        assert!(cache.drop_oldest());
        assert_eq!(has([(2, 0), (2, 1)]), [true, false]);
        cache.release(2);
        assert_eq!((cache.size(), cache.drop_oldest()), (0, false));
    }
}
