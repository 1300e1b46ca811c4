//! The Python bindings. They convert arguments and errors, and hold no numerics.

/// Adds `#[pyfunction]`s to a module.
macro_rules! add_functions {
    ($module:expr, $($function:ident),+ $(,)?) => {{
        $($module.add_function(wrap_pyfunction!($function, $module)?)?;)+
    }};
}

mod args;
mod asarray;
mod attributes;
mod call;
mod checkpoint;
mod closeness;
mod create;
mod cuda;
mod cuda_kernels;
mod diagonals;
mod dtype;
mod dtype_info;
mod einsum;
mod elementwise;
mod error;
mod fft;
mod files;
mod flags;
mod flat;
mod fusion;
mod gguf;
mod gil;
mod histogram;
mod image;
mod index;
mod interop;
mod iterator;
mod join;
mod linalg;
mod lists;
mod metadata;
mod nan;
mod nn;
mod number;
mod numpy;
mod operand;
mod operators;
mod order;
mod pickle;
mod pipeline;
mod products;
mod quant;
mod random;
mod random_choice;
mod random_module;
mod reader;
mod record;
mod reduce;
mod runtime;
mod search;
mod sentencepiece;
mod shape;
mod shutdown;
mod streams;
mod submodule;
mod tensor;
mod unique;
mod windows;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;

    for register in [
        attributes::register,
        flags::register,
        flat::register,
        runtime::register,
        shutdown::register,
        dtype::register,
        asarray::register,
        create::register,
        dtype_info::register,
        elementwise::register,
        closeness::register,
        reduce::register,
        nan::register,
        order::register,
        shape::register,
        diagonals::register,
        windows::register,
        fusion::register,
        fft::register,
        files::register,
        reader::register,
        checkpoint::register,
        gguf::register,
        cuda::register,
        image::register,
        join::register,
        nn::register,
        pickle::register,
        pipeline::register,
        products::register,
        einsum::register,
        // This takes some of its functions from `products` and `shape`.
        linalg::register,
        quant::register,
        random_module::register,
        record::register,
        search::register,
        histogram::register,
        unique::register,
        sentencepiece::register,
    ] {
        register(module)?;
    }
    // PyO3 lists private names in `__all__` too. Without the list, `import *` skips them.
    module.delattr("__all__")
}
