//! What one file does that makes a line of another matter, in a run that comes to both.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::batches::Field;

/// A name or key, of which only equality is needed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Word(u64);

impl Word {
    pub fn of(text: &str) -> Self {
        Self(FxBuildHasher.hash_one(text))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fact {
    /// A data set hands out float64 in this part of its samples.
    WideSample(Field),
    /// A loader has a `collate_fn`, so its batches need not look like its samples.
    OwnCollation,
    /// A library's trainer moves every part of each batch.
    TrainerMovesBatches,
    DataParallel,
    /// A library turns `Literal` annotations into checks.
    AnnotationsAreChecked,
    /// Data moves to the device if a flag of this name is on.
    MoveBehind(Word),
}

impl Fact {
    pub fn meets(self, wanted: Self) -> bool {
        match (self, wanted) {
            (Self::WideSample(sample), Self::WideSample(batch)) => batch.comes_from(sample),
            _ => self == wanted,
        }
    }

    /// Whether it says nothing in a run with [`Self::OwnCollation`].
    pub fn assumes_plain_batches(self) -> bool {
        matches!(self, Self::WideSample(_) | Self::TrainerMovesBatches)
    }
}
