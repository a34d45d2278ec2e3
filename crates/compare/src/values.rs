//! A record's values, whole or as a sketch, and the distance between two of them.

use std::borrow::Cow;

use portproof_tensors::Dtype;
use portproof_tensors::arithmetic::{count_nonzero, dot, scale, subtract};

use crate::recording::{Process, Record};

const BLOCK: usize = 32749;
const BUCKETS: usize = 2048;
/// In a smaller tensor, one corrupt element already shows in the L2 error.
const SPIKES_FROM: f64 = 65536.0;

#[derive(Debug, Clone)]
pub struct Values {
    pub numbers: Vec<f64>,
    pub sketch: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Distance {
    /// The L2 norm of the difference.
    pub error: f64,
    /// The worst bucket's error, relative to that bucket and the typical one. Zero for small tensors.
    pub spike: f64,
    /// How many elements differ. For sketches, an estimate that holds for integers only.
    pub differing: f64,
    pub exact: bool,
}

impl Values {
    /// NaN, infinities and masks count as zero, as they do in a sketch. The record says where they were.
    pub fn of(process: &Process, record: &Record) -> Self {
        let mut numbers = process.tensor(record).to_f64();
        if record.unbounded.is_some() && !record.sketch {
            let largest = if matches!(record.dtype(), Dtype::F64 | Dtype::C128) { 1e150 } else { 1e30 };
            numbers
                .iter_mut()
                .filter(|number| number.is_nan() || number.abs() >= largest)
                .for_each(|n| *n = 0.0);
        }
        Self { numbers, sketch: record.sketch }
    }

    pub fn norm(&self) -> f64 {
        dot(&self.numbers, &self.numbers).sqrt()
    }

    pub fn minus(&self, other: &Self) -> Self {
        let (this, other) = self.beside(other);
        Self { numbers: subtract(&this.numbers, &other.numbers), sketch: this.sketch }
    }

    pub fn times(mut self, factor: f64) -> Self {
        scale(&mut self.numbers, factor);
        self
    }

    /// The factor that turns `other` into these values, if one does.
    pub fn multiple_of(&self, other: &Self) -> Option<f64> {
        let (this, that) = self.beside(other);
        let factor = || dot(&this.numbers, &that.numbers) / dot(&that.numbers, &that.numbers);
        self.is_parallel_to(other).then(factor)
    }

    pub fn is_parallel_to(&self, other: &Self) -> bool {
        let (this, other) = self.beside(other);
        dot(&this.numbers, &other.numbers).abs() > 0.9999 * this.norm() * other.norm()
    }

    /// Both in the more detailed form that they can share.
    pub fn beside<'a>(&'a self, other: &'a Self) -> (Cow<'a, Self>, Cow<'a, Self>) {
        let sketches = [self, other].into_iter().filter(|values| values.sketch);
        match sketches.map(|values| values.numbers.len()).min() {
            Some(buckets) => (self.folded(buckets), other.folded(buckets)),
            None => (Cow::Borrowed(self), Cow::Borrowed(other)),
        }
    }

    fn folded(&self, buckets: usize) -> Cow<'_, Self> {
        if self.sketch && self.numbers.len() == buckets {
            return Cow::Borrowed(self);
        }
        let mut numbers = vec![0.0; buckets];
        for (index, number) in self.numbers.iter().enumerate() {
            match self.sketch {
                true => numbers[index % buckets] += number,
                false => numbers[index % BLOCK % buckets] += sign(index) * number,
            }
        }
        Cow::Owned(Self { numbers, sketch: true })
    }

    /// `count` is the number of elements in the tensor.
    pub fn distance(&self, candidate: &Self, count: f64) -> Distance {
        let (baseline, candidate) = self.beside(candidate);
        let exact = !baseline.sketch;
        if baseline.numbers == candidate.numbers {
            return Distance { exact, ..Distance::default() };
        }
        let difference = candidate.minus(&baseline);
        let changed = count_nonzero(&difference.numbers) as f64;
        let buckets = difference.numbers.len() as f64;
        // Several changed elements may have fallen into one bucket.
        let differing = match changed / buckets {
            _ if exact => changed,
            full if full < 0.9 => -buckets * (1.0 - full).ln(),
            _ => count,
        };
        let spike = if count < SPIKES_FROM { 0.0 } else { spike(&baseline, &difference) };
        Distance { error: difference.norm(), spike, differing: differing.round().min(count), exact }
    }
}

fn spike(baseline: &Values, difference: &Values) -> f64 {
    let buckets = baseline.numbers.len().min(BUCKETS);
    let (baseline, difference) = (baseline.folded(buckets), difference.folded(buckets));
    let typical = baseline.norm() / (buckets as f64).sqrt();
    let relative =
        baseline.numbers.iter().zip(&difference.numbers).map(|(b, d)| d.abs() / (b.abs() + typical));
    if typical > 0.0 { relative.fold(0.0, f64::max) } else { 0.0 }
}

/// The sign with which an element enters its bucket.
fn sign(index: usize) -> f64 {
    let (block, place) = (index / BLOCK, index % BLOCK);
    let mixed = (0..3).fold(place as u32 + 1, |mixed, _| (mixed ^ (mixed >> 15)).wrapping_mul(0x2C1B_3C6D));
    if ((block & (block >> 1)).count_ones() + (mixed >> 31)).is_multiple_of(2) { 1.0 } else { -1.0 }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn wave(count: usize) -> Values {
        Values { numbers: (0..count).map(|index| (index as f64 * 0.37).sin()).collect(), sketch: false }
    }

    /// recorder/tests/test_capture.py pins the recorder to the same numbers.
    #[test]
    fn the_sketch_is_the_one_the_format_defines() {
        let ramp =
            Values { numbers: (0..150_000).map(|index| f64::from(index % 1000)).collect(), sketch: false };
        assert_eq!(ramp.folded(2048).numbers[..4], [-2336.0, -2410.0, -5092.0, -430.0]);
        assert_eq!(ramp.folded(2048).folded(128).numbers, ramp.folded(128).numbers);
    }

    #[test]
    fn an_offset_does_not_cancel_whatever_the_size() {
        for blocks in [2, 3, 4, 8, 16] {
            let ones = Values { numbers: vec![1.0; blocks * BLOCK], sketch: false };
            let ratio = ones.folded(2048).norm() / ones.norm();
            assert!((0.7..2.5).contains(&ratio), "{blocks} blocks: {ratio}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(16))]

        #[test]
        fn any_one_element_shows_in_the_sketch(index in 0..100_000usize) {
            let (whole, mut changed) = (wave(100_000), wave(100_000));
            changed.numbers[index] += 0.25;
            let distance = whole.folded(2048).distance(&changed, 1e5);
            prop_assert!((distance.error - 0.25).abs() < 1e-9 && !distance.exact);
        }
    }
}
