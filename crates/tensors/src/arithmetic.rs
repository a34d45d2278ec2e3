//! Loops over whole arrays of numbers. They lie here because this crate is optimised in debug builds too.

pub fn dot(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(a, b)| a * b).sum()
}

pub fn subtract(first: &[f64], second: &[f64]) -> Vec<f64> {
    first.iter().zip(second).map(|(a, b)| a - b).collect()
}

pub fn scale(numbers: &mut [f64], factor: f64) {
    numbers.iter_mut().for_each(|number| *number *= factor);
}

pub fn count_nonzero(numbers: &[f64]) -> usize {
    numbers.iter().filter(|&&number| number != 0.0).count()
}
