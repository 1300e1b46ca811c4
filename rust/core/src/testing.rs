//! What the unit tests share.

use crate::dtype::Item;
use crate::program::{Expr, Program};
use ndrs_kernels::{Isa, Run};

/// A small generator of random numbers, whose sequence depends only on its seed.
pub(crate) struct Rng(u64);

impl Rng {
    pub fn new(seed: u64) -> Rng {
        Rng(seed)
    }

    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 ^ (self.0 >> 29)).wrapping_mul(0xbf58476d1ce4e5b9).rotate_left(32)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    /// True once in `times`, on average.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// The numbers below `len`, in a random order.
    pub fn permutation(&mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        for last in 1..len {
            order.swap(last, self.below(last + 1));
        }
        order
    }
}

/// Every index into a shape, in row-major order.
pub(crate) fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    let mut all = vec![vec![]];
    for &extent in shape {
        let mut longer = Vec::new();
        for prefix in &all {
            longer.extend((0..extent).map(|last| [prefix, &[last][..]].concat()));
        }
        all = longer;
    }
    all
}

/// Every value of `program` for one element of each input, by one kernel call per instruction.
pub(crate) fn interpret(program: &Program, inputs: &[Item]) -> Vec<Item> {
    let mut values: Vec<Item> = Vec::new();
    for instr in &program.instrs {
        let kernel = match instr.expr {
            Expr::Input(input) => {
                values.push(inputs[input]);
                continue;
            }
            Expr::Const(item) => {
                values.push(item);
                continue;
            }
            Expr::Cast(cast, from) => cast.kernel(program.dtype(from), instr.dtype, Isa::BASELINE),
            Expr::Apply(op, [.., last]) => op.kernel(program.dtype(last), Isa::BASELINE),
        };
        let kernel = kernel.unwrap_or_else(|| panic!("{instr:?} has no kernel in {program:?}"));
        let mut args = [std::ptr::null(); 3];
        for (pointer, &arg) in args.iter_mut().zip(instr.args()) {
            *pointer = values[arg].0.as_ptr();
        }
        let mut result = Item([0; 16]);
        // SAFETY: each operand and the result is an `Item`, which holds one element of any dtype.
        unsafe { kernel(Run { out: result.0.as_mut_ptr(), args, len: 1 }) };
        values.push(result);
    }
    values
}
