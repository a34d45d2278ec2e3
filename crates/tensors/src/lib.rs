//! Reads tensor files and loss logs, measures how two tensors differ, and judges plain files.

pub mod arithmetic;
mod dtype;
mod file;
mod judge;
mod log;
mod measure;
mod tensor;
mod wording;

pub use dtype::Dtype;
pub use file::TensorFile;
pub use judge::{Limits, compare_files, compare_logs, unwrapped};
pub use log::{LogFormat, LossLog};
pub use measure::{difference, difference_of_values};
pub use tensor::Tensor;
