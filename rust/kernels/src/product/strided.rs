//! Products of two strided operands.

use super::blocking::{Job, Lines};
use super::codec::{Bf16, Codes, F16, Uncoded};
use super::coded::Coded;
use super::complex::{ExpandedRight, TransposedLeft};
use super::element::{Element, MAX_LANES};
use super::operand::{Matrices, Operand, Side};
use super::plan::{Method, Shape};
use super::scratch::{Scratch, with_scratch};
use super::source::{Order, Source};
use super::sums::Sums;
use super::tiny;
use crate::isa::Isa;
use crate::kernel::Elem;
use crate::tiles::{Tiles, Tiling};
use std::ops::{Neg, Range};

/// `left @ right`, for operands that are not empty.
///
/// They both have one of float32, float64, the complex types, and the integers of 32 and 64 bits, which
/// wrap. The results have that type too. In place of float32, either may have float16 or bfloat16.
pub struct Product<'a> {
    isa: Isa,
    left: Matrices<'a>,
    right: Matrices<'a>,
    batch: &'a [usize],
    sum: Elem,
    shape: Shape,
    depth_parts: usize,
    method: Method,
}

/// The type in which the products of this one are summed.
fn sum_type(elem: Elem) -> Elem {
    if matches!(elem, Elem::F16 | Elem::Bf16) { Elem::F32 } else { elem }
}

/// The real numbers in one element.
fn components(elem: Elem) -> usize {
    if matches!(elem, Elem::C64 | Elem::C128) { 2 } else { 1 }
}

impl<'a> Product<'a> {
    /// The products for a batch to which both operands broadcast. If the batch is one matrix, its depth may
    /// be cut into parts as [`depth_parts`](super::depth_parts) says, each of which gives a matrix to add up.
    ///
    /// # Panics
    ///
    /// If the operands do not multiply, or are not as [`Operand`] says.
    #[inline]
    pub fn new(
        isa: Isa,
        left: Operand<'a>,
        right: Operand<'a>,
        mut batch: &'a [usize],
        depth_parts: usize,
    ) -> Self {
        let sum = sum_type(left.elem);
        assert!(sum == sum_type(right.elem), "the operands' types differ");
        let mut left = Matrices::new(left, Side::Left);
        let mut right = Matrices::new(right, Side::Right);
        let depth = left.depth.extent;
        assert!(depth == right.depth.extent, "the matrices do not multiply");
        left.check_batch(batch);
        right.check_batch(batch);
        if depth_parts != 1 {
            let is_single = batch.iter().all(|&extent| extent == 1);
            assert!(is_single && (1..=depth / MAX_LANES).contains(&depth_parts), "too many parts");
        }

        // One matrix on the right makes the whole batch one product.
        if !batch.is_empty()
            && right.is_single()
            && let Some(tall) = left.stacked()
            && tall.lines.extent == left.lines.extent * batch.iter().product::<usize>()
        {
            left = tall;
            right = right.stacked().expect("one matrix is its own stack");
            batch = &[];
        }
        let is_uncoded = left.elem == sum && right.elem == sum;
        let is_tiny = is_uncoded && components(sum) == 1 && tiny::takes(depth, right.lines.extent);
        // A column of results lies in memory as its transpose does, which reads this operand in order.
        if !is_tiny && right.lines.extent == 1 && left.order() == Order::ByStep {
            std::mem::swap(&mut left, &mut right);
        }

        let shape = Shape {
            rows: left.lines.extent,
            depth: depth * components(sum),
            cols: right.lines.extent * components(sum),
        };
        let method = if is_tiny { Method::Tiny } else { Method::choose(isa, shape, right.order()) };
        Product { isa, left, right, batch, sum, shape, depth_parts, method }
    }

    /// The tiles for this many threads, with their columns counted in bytes.
    #[inline]
    pub fn tiling(&self, threads: usize) -> Tiling {
        let matrices = self.depth_parts * self.batch.iter().product::<usize>();
        let real_width = self.sum.width() / components(self.sum);
        self.method.tiling(threads, matrices, self.shape).in_bytes(real_width)
    }

    /// Fills tiles of a [`tiling`](Self::tiling).
    pub fn fill(&self, out: Tiles<u8>) {
        let [given, own] = [out.tiling(), self.tiling(1)];
        let extents = |tiling: Tiling| [tiling.matrices, tiling.rows, tiling.cols];
        assert!(extents(given) == extents(own), "the tiles are not this product's");
        // SAFETY: the tiles have the product's shape, and each arm takes the operands as their own type.
        // Signed and unsigned products have the same bits.
        unsafe {
            match self.sum {
                Elem::F32 => self.fill_float32(out.cast()),
                Elem::F64 => self.fill_uncoded::<f64>(out.cast()),
                Elem::I32 | Elem::U32 => self.fill_uncoded::<u32>(out.cast()),
                Elem::I64 | Elem::U64 => self.fill_wide_integers(out.cast()),
                Elem::C64 => self.fill_complex::<f32>(out.cast()),
                Elem::C128 => self.fill_complex::<f64>(out.cast()),
                other => panic!("there is no product of {other:?}"),
            }
        }
    }

    /// The steps of the depth in one part.
    #[inline]
    fn steps(&self, part: usize) -> Range<usize> {
        let depth = self.shape.depth;
        let start = |part: usize| depth / self.depth_parts / MAX_LANES * MAX_LANES * part;
        let is_last = part + 1 == self.depth_parts;
        start(part)..if is_last { depth } else { start(part + 1) }
    }

    /// Calls `multiply` for each tile.
    ///
    /// # Safety
    ///
    /// `multiply` writes every result of its tile.
    #[inline(always)]
    unsafe fn for_each_tile<T: Element>(
        &self,
        mut out: Tiles<T>,
        multiply: impl Fn(TileWork<T>, &mut Scratch<T>),
    ) {
        with_scratch(|scratch| {
            while let Some(mut tile) = out.next_tile() {
                let is_cut = self.depth_parts > 1;
                let position = if is_cut { 0 } else { tile.matrix() };
                let work = TileWork {
                    isa: self.isa,
                    left: self.left.codes(self.batch, position),
                    right: self.right.codes(self.batch, position),
                    rows: tile.rows(),
                    cols: tile.cols(),
                    steps: if is_cut { self.steps(tile.matrix()) } else { 0..self.shape.depth },
                    out: Sums::of(&mut tile),
                };
                multiply(work, scratch);
                // SAFETY: `multiply` has written every result.
                unsafe { tile.assume_written() };
            }
        });
    }

    /// # Safety
    ///
    /// The tiles have the product's shape, and the operands hold `T`.
    unsafe fn fill_uncoded<T: Element>(&self, out: Tiles<T>) {
        // SAFETY: the sources are the tile's matrices, so each job is valid, and writes every result.
        unsafe {
            if self.method == Method::Tiny {
                return tiny::multiply(&self.left, &self.right, self.batch, out);
            }
            self.for_each_tile(out, |work, scratch| {
                let left = Coded::<Uncoded<T>>::new(self.isa, work.left, self.left.order());
                let right = Coded::<Uncoded<T>>::new(self.isa, work.right, self.right.order());
                work.job(&left, &right).run(self.method, scratch);
            });
        }
    }

    /// # Safety
    ///
    /// The tiles have the product's shape, and the operands hold integers of 64 bits.
    unsafe fn fill_wide_integers(&self, out: Tiles<u64>) {
        #[cfg(target_arch = "x86_64")]
        if self.isa.0 == crate::isa::Level::Avx2 && self.method == Method::Panels {
            use super::halves::{CrossedHalves, LowHalves};
            // SAFETY: the sources are the tile's matrices, so each job is valid. The first pass writes every
            // result, and the second adds to it. The processor has AVX2.
            return unsafe {
                self.for_each_tile(out, |work, scratch| {
                    let left = Coded::<Uncoded<u64>>::new(self.isa, work.left, self.left.order());
                    let right =
                        Coded::<Uncoded<u64>>::new(self.isa, work.right, self.right.order());
                    let mut job = work.job(&left, &right);
                    job.run_panels::<LowHalves>(scratch);
                    job.out.write = super::sums::Write::Add;
                    job.run_panels::<CrossedHalves>(scratch);
                })
            };
        }
        // SAFETY: the tiles have the product's shape, and the operands hold `u64`.
        unsafe { self.fill_uncoded(out) }
    }

    /// # Safety
    ///
    /// The tiles have the product's shape, and the operands hold float32 or a float of 16 bits.
    unsafe fn fill_float32(&self, out: Tiles<f32>) {
        // SAFETY: the sources are the tile's matrices, so each job is valid, and writes every result.
        unsafe {
            if self.left.elem == Elem::F32 && self.right.elem == Elem::F32 {
                return self.fill_uncoded(out);
            }
            self.for_each_tile(out, |work, scratch| {
                #[cfg(target_arch = "x86_64")]
                if self.try_in_pairs(&work, scratch) {
                    return;
                }
                self.with_float_source(&self.left, work.left, &mut |left| {
                    self.with_float_source(&self.right, work.right, &mut |right| {
                        work.job(left, right).run(self.method, scratch)
                    })
                });
            });
        }
    }

    fn with_float_source(
        &self,
        matrices: &Matrices,
        codes: Codes,
        body: &mut dyn FnMut(&dyn Source<f32>),
    ) {
        let order = matrices.order();
        match matrices.elem {
            Elem::F16 => body(&Coded::<F16>::new(self.isa, codes, order)),
            Elem::Bf16 => body(&Coded::<Bf16>::new(self.isa, codes, order)),
            _ => body(&Coded::<Uncoded<f32>>::new(self.isa, codes, order)),
        }
    }

    /// Multiplies bfloat16 in pairs if that is quicker, and returns whether it has given the tile's results.
    ///
    /// # Safety
    ///
    /// The work is one of this product's tiles.
    #[cfg(target_arch = "x86_64")]
    unsafe fn try_in_pairs(&self, work: &TileWork<f32>, scratch: &mut Scratch<f32>) -> bool {
        use super::pairs::{InPairs, Pairs, is_quicker};
        let is_bfloat16 = self.left.elem == Elem::Bf16 && self.right.elem == Elem::Bf16;
        if !(is_bfloat16 && is_quicker(self.isa)) {
            return false;
        }
        let pairs = |codes, order| Pairs {
            isa: self.isa,
            codes,
            order,
            depth: self.shape.depth,
            has_tiny_value: false.into(),
        };
        let left = pairs(work.left, self.left.order());
        let right = pairs(work.right, self.right.order());
        let steps = work.steps.start / 2..work.steps.end.div_ceil(2);
        let job = Job { steps, ..work.job(&left, &right) };
        // Fewer rows than this wait on memory, and do not repay the search.
        const MIN_DOT_ROWS: usize = 3;
        let repays_dots = right.has_dots() && self.shape.rows >= MIN_DOT_ROWS;
        // SAFETY: the sources have these pairs of steps, each of which they can start at, and the processor
        // has the instruction. Weights that have their own `dots` multiply in pairs.
        unsafe {
            match self.method {
                Method::Panels => job.run_panels::<InPairs>(scratch),
                Method::FewRows if repays_dots => job.run(Method::FewRows, scratch),
                _ => return false,
            }
        }
        !left.has_tiny_value.get() && !right.has_tiny_value.get()
    }

    /// # Safety
    ///
    /// The tiles have the product's shape, and the operands hold pairs of `T`.
    unsafe fn fill_complex<T: Element + Neg<Output = T>>(&self, out: Tiles<T>) {
        let isa = self.isa;
        // SAFETY: the sources are the tile's matrices, so each job is valid, and writes every result.
        unsafe {
            self.for_each_tile(out, |work, scratch| {
                let left: &dyn Source<T> = match self.left.order() {
                    Order::ByLine => &Coded::<Uncoded<T>>::new(isa, work.left, Order::ByLine),
                    Order::ByStep => &TransposedLeft { isa, numbers: work.left },
                };
                let right = ExpandedRight { isa, numbers: work.right, order: self.right.order() };
                work.job(left, &right).run(self.method, scratch);
            });
        }
    }
}

/// One tile's matrices, before it is known how they are decoded.
struct TileWork<T> {
    isa: Isa,
    left: Codes,
    right: Codes,
    rows: Range<usize>,
    cols: Range<usize>,
    steps: Range<usize>,
    out: Sums<T>,
}

impl<T: Element> TileWork<T> {
    #[inline(always)]
    fn job<'a>(&self, left: &'a dyn Source<T>, right: &'a dyn Source<T>) -> Job<'a, T> {
        Job {
            isa: self.isa,
            left: Lines { source: left, range: self.rows.clone() },
            right: Lines { source: right, range: self.cols.clone() },
            steps: self.steps.clone(),
            out: self.out,
        }
    }
}
