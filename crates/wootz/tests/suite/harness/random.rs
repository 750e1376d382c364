//! A small seeded generator (SplitMix64), so that every run meets the same cases.

pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Self(seed).bits())
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^ bits >> 31
    }

    pub fn below(&mut self, end: usize) -> usize {
        ((u128::from(self.bits()) * end as u128) >> 64) as usize
    }

    /// True once in `times`.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// Bell-shaped around 0, with a variance of 1, and within ±3.
    pub fn bell(&mut self) -> f64 {
        let bits = self.bits();
        let third = |shift: u32| (bits >> shift & 0x1F_FFFF) as f64;
        (third(0) + third(21) + third(42)) / 1_048_576.3 - 3.0
    }
}

/// A number from the environment: `WOOTZ_TEST_SEED` or `WOOTZ_TEST_CASES`.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}
