//! YCSB's ways of choosing a record.

use fastrand::Rng;

/// YCSB's zipfian constant.
pub(crate) const THETA: f64 = 0.99;

/// YCSB draws a rank from this many items, whatever the number of records, and hashes it to a record.
const SCRAMBLED_ITEMS: u64 = 10_000_000_000;

/// The sum of `1 / n^theta` for `n` from 1 to `count`. Past the first terms, an integral is as good and far quicker.
pub(crate) fn zeta(count: u64, theta: f64) -> f64 {
    let summed = count.min(1000);
    let area = |x: u64| (x as f64 + 0.5).powf(1.0 - theta) / (1.0 - theta);
    (1..=summed).map(|n| (n as f64).powf(-theta)).sum::<f64>() + area(count) - area(summed)
}

/// Draws ranks from 0, the commonest, by the closed form that YCSB uses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Zipfian {
    items: u64,
    zeta: f64,
    zeta_two: f64,
    eta: f64,
}

impl Zipfian {
    pub(crate) fn new(items: u64) -> Zipfian {
        let (zeta, zeta_two) = (zeta(items, THETA), zeta(2, THETA));
        let eta = (1.0 - (2.0 / items as f64).powf(1.0 - THETA)) / (1.0 - zeta_two / zeta);
        Zipfian { items, zeta, zeta_two, eta }
    }

    pub(crate) fn for_scrambling() -> Zipfian {
        Zipfian::new(SCRAMBLED_ITEMS)
    }

    pub(crate) fn rank(&self, rng: &mut Rng) -> u64 {
        /// `1 / (1 - THETA)`, which is whole, so a few multiplications do.
        const ALPHA: i32 = 100;
        let uniform = rng.f64();
        if uniform * self.zeta < self.zeta_two {
            return u64::from(uniform * self.zeta >= 1.0);
        }
        ((self.items as f64 * (self.eta * (uniform - 1.0) + 1.0).powi(ALPHA)) as u64)
            .min(self.items - 1)
    }

    /// A record below `records`, with the popular ones scattered among them.
    pub(crate) fn scrambled(&self, rng: &mut Rng, records: u64) -> u64 {
        ((u128::from(scatter(self.rank(rng))) * u128::from(records)) >> 64) as u64
    }
}

/// A one-to-one hash.
pub(crate) fn scatter(number: u64) -> u64 {
    let mixed = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    mixed ^ (mixed >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(items: usize, mut draw: impl FnMut(&mut Rng) -> u64) -> Vec<f64> {
        let (mut rng, mut shares) = (Rng::with_seed(7), vec![0.0; items]);
        (0..200_000).for_each(|_| shares[draw(&mut rng) as usize] += 1.0 / 200_000.0);
        shares
    }

    #[test]
    fn zeta_gives_the_constant_that_ycsb_has_for_ten_billion_items() {
        assert!((zeta(SCRAMBLED_ITEMS, THETA) - 26.469_028).abs() < 1e-4);
    }

    #[test]
    fn ranks_follow_the_power_law() {
        let zipfian = Zipfian::new(1000);
        let shares = shares(1000, |rng| zipfian.rank(rng));
        for ranks in [1, 2, 10, 100] {
            let expected = zeta(ranks as u64, THETA) / zeta(1000, THETA);
            assert!((shares[..ranks].iter().sum::<f64>() - expected).abs() < 0.02, "{ranks}");
        }
        for items in 1..4 {
            let few = Zipfian::new(items);
            assert!(
                self::shares(items as usize, |rng| few.rank(rng)).iter().all(|share| *share > 0.1)
            );
        }
    }

    #[test]
    fn the_hottest_scrambled_record_gets_one_request_in_26() {
        let zipfian = Zipfian::for_scrambling();
        let hottest =
            shares(10_000, |rng| zipfian.scrambled(rng, 10_000)).into_iter().fold(0.0, f64::max);
        assert!((0.035..0.041).contains(&hottest), "{hottest}");
    }
}
