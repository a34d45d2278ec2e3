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

    /// For an argument that the function of this name is passed by position.
    pub fn at(self, position: usize) -> Self {
        Self(FxBuildHasher.hash_one((self, position)))
    }
}

/// What a test asks of an option.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Asked {
    True,
    False,
    /// That it holds the number of a device, of which 0 is one.
    Number,
    /// That it holds a number above 0.
    Count,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fact {
    /// A data set hands out float64 in this part of its samples.
    WideSample(Field),
    /// A function is handed a float64 array, for the parameter that this word stands for.
    WideArgument(Word),
    /// The function of this name returns a float64 array.
    WideResult(Word),
    /// A `collate_fn`, a hook or a second data set comes between, so batches need not look like their samples.
    OwnCollation,
    /// A library's trainer moves every part of each batch.
    TrainerMovesBatches,
    DataParallel,
    /// The function that wraps a model in that does not move it.
    UnmovedModel,
    /// A function moves the model that it is handed.
    MovesGivenModel,
    DistributedDataParallel,
    /// A sampler asks the process group for its share of the data.
    SamplerAsksGroup,
    /// So does a collective that nothing in its function guards.
    AsksGroup,
    ProcessGroup,
    /// A process group starts with `gloo` where there is no CUDA.
    GlooInPlaceOfNccl,
    /// New tensors are made on the GPU, if only where CUDA is found.
    DefaultTensorType,
    /// Likewise, or through `set_default_device`.
    DefaultDevice,
    /// A `forward` method starts by moving its input, or a `collate_fn` moves the batch.
    MovesOwnInput,
    /// An accuracy is asked for beyond the top 1.
    SeveralRanks,
    /// A checkpoint holds the parsed options as an object.
    PickledOptions,
    /// A checkpoint holds arrays or numbers from NumPy.
    PickledArrays,
    /// A checkpoint is the model itself.
    PickledModel,
    /// A library turns `Literal` annotations into checks.
    AnnotationsAreChecked,
    /// Data moves to the device if a flag of this name is on.
    MoveBehind(Word),
    /// `.cuda()` is called on the word of this option alone.
    TrustedSwitch(Word, Asked),
    /// Likewise, and the run gives that switch no value but one.
    SoleSwitch(Word, Asked),
    /// An option, or a value that is off, has this name.
    OtherValue(Word),
    /// Something asks whether there is a GPU, or gives such an option another value.
    GpuIsAskedFor,
    /// A loss is differentiated, or a trainer started.
    Trains,
}

impl Fact {
    pub fn meets(self, wanted: Self) -> bool {
        match (self, wanted) {
            (Self::WideSample(sample), Self::WideSample(batch)) => batch.comes_from(sample),
            (Self::DefaultTensorType, Self::DefaultDevice) => true,
            (Self::TrustedSwitch(name, asked), Self::SoleSwitch(..)) => {
                wanted == Self::SoleSwitch(name, asked)
            }
            _ => self == wanted,
        }
    }

    /// Whether `other` makes it say nothing about a run.
    pub fn is_undone_by(self, other: Self) -> bool {
        match self {
            Self::WideSample(_) | Self::TrainerMovesBatches => other == Self::OwnCollation,
            Self::DataParallel => other == Self::MovesOwnInput,
            Self::UnmovedModel => other == Self::MovesGivenModel,
            Self::SamplerAsksGroup | Self::AsksGroup => other == Self::ProcessGroup,
            Self::TrustedSwitch(..) => other == Self::GpuIsAskedFor,
            Self::SoleSwitch(name, _) => other == Self::GpuIsAskedFor || other == Self::OtherValue(name),
            _ => false,
        }
    }
}
