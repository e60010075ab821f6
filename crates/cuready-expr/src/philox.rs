//! Random123's generator Philox4x32-10. Each number depends only on a key and a counter, so any
//! thread of any back end can make any one.

pub const ROUNDS: usize = 10;
pub const FACTORS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
pub const BUMPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// The low half of the block for a counter whose high half is zero.
#[inline(always)]
pub fn bits(counter: u64, key: u64) -> u64 {
    let halves = |wide: u64| [wide as u32, (wide >> 32) as u32];
    let ([first, second], mut key) = (halves(counter), halves(key));
    let mut words = [first, second, 0, 0];
    for _ in 0..ROUNDS {
        let [low, high] = halves(u64::from(words[0]) * u64::from(FACTORS[0]));
        let [other_low, other_high] = halves(u64::from(words[2]) * u64::from(FACTORS[1]));
        words = [other_high ^ words[1] ^ key[0], other_low, high ^ words[3] ^ key[1], low];
        key = [key[0].wrapping_add(BUMPS[0]), key[1].wrapping_add(BUMPS[1])];
    }
    u64::from(words[1]) << 32 | u64::from(words[0])
}

#[cfg(test)]
mod tests {
    #[test]
    fn zeros_give_the_published_answer() {
        assert_eq!(super::bits(0, 0), 0xe169c58d_6627e8d5);
    }
}
