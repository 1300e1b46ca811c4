//! Chooses among the inner loops that are compiled. These are the common cases, not every product
//! of rounds, blocks, formulas and types, to keep the code small.

use super::block::{BlockLoop, Loop, Stretch};
use super::formula::{Affine, Arithmetic, Exact, Form, SplitAffine, SplitFactors, SplitLastFactor};
use super::gather::Gather;
use super::load::{DenseBytes, Floats, Halves, Integers, Load, Shuffled, Widen};
use super::store::{StoreBf16, StoreF16, StoreF32};
use crate::{Elem, Isa};

/// What all the loops of one kernel have in common.
#[derive(Clone, Copy)]
pub(super) struct Dispatch {
    pub isa: Isa,
    pub source: Elem,
    pub form: Form,
    pub target: Elem,
}

impl Dispatch {
    /// The loop for some blocks that are read together. One block has a loop if its types do.
    pub fn block_loop(self, gather: &Gather, blocks: usize) -> Option<BlockLoop> {
        match (self.form, self.source) {
            (Form::Affine, Elem::U8) => self.fitted::<Affine>(gather, blocks),
            (Form::SplitAffine, Elem::U8) => self.fitted::<SplitAffine>(gather, blocks),
            (Form::SplitLastFactor, Elem::U8) => self.fitted::<SplitLastFactor>(gather, blocks),
            (Form::SplitFactors, Elem::U8) => self.fitted::<SplitFactors>(gather, blocks),
            (Form::Exact(_), Elem::U8 | Elem::U16) => self.exact::<Integers>(gather, blocks),
            (Form::Exact(_), Elem::F32 | Elem::Bf16) => self.exact::<Floats>(gather, blocks),
            (Form::Exact(_), Elem::F16) => self.exact::<Halves>(gather, blocks),
            _ => None,
        }
    }

    fn fitted<A: Arithmetic>(self, gather: &Gather, blocks: usize) -> Option<BlockLoop> {
        type Bytes = Shuffled<Integers>;
        match (gather.round_count, blocks) {
            _ if gather.is_dense => self.storing::<DenseBytes, A, 1, 1>(),
            (1, 1) => self.storing::<Bytes, A, 1, 1>(),
            (1, 2) => self.storing::<Bytes, A, 1, 2>(),
            (1, 3) => self.storing::<Bytes, A, 1, 3>(),
            (1, 4) => self.storing::<Bytes, A, 1, 4>(),
            (2, 1) => self.storing::<Bytes, A, 2, 1>(),
            (_, 1) => self.storing::<Bytes, A, 4, 1>(),
            _ => None,
        }
    }

    /// The loops for several blocks are those of RGB and RGBA in 16 and in 32 bits.
    fn exact<W: Widen>(self, gather: &Gather, blocks: usize) -> Option<BlockLoop> {
        match (gather.round_count, blocks) {
            (1, 1) => self.storing::<Shuffled<W>, Exact, 1, 1>(),
            (2, 1) => self.storing::<Shuffled<W>, Exact, 2, 1>(),
            (3, 1) => self.storing::<Shuffled<W>, Exact, 3, 1>(),
            (4, 1) => self.storing::<Shuffled<W>, Exact, 4, 1>(),
            (2, 3) => self.storing::<Shuffled<W>, Exact, 2, 3>(),
            (2, 4) => self.storing::<Shuffled<W>, Exact, 2, 4>(),
            (3, 3) if self.source == Elem::F32 => self.storing::<Shuffled<Floats>, Exact, 3, 3>(),
            (4, 4) if self.source == Elem::F32 => self.storing::<Shuffled<Floats>, Exact, 4, 4>(),
            _ => None,
        }
    }

    fn storing<L: Load<ROUNDS>, A: Arithmetic, const ROUNDS: usize, const BLOCKS: usize>(
        self,
    ) -> Option<BlockLoop> {
        let isa = self.isa;
        match self.target {
            Elem::F32 => isa.vectorise_shuffles::<Stretch, Loop<L, A, StoreF32, ROUNDS, BLOCKS>>(),
            Elem::F16 => isa.vectorise_shuffles::<Stretch, Loop<L, A, StoreF16, ROUNDS, BLOCKS>>(),
            Elem::Bf16 => {
                isa.vectorise_shuffles::<Stretch, Loop<L, A, StoreBf16, ROUNDS, BLOCKS>>()
            }
            _ => None,
        }
    }
}
