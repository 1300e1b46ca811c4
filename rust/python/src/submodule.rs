//! The native submodules, such as `ndrs.nn`.

use pyo3::prelude::*;

/// Makes `module`, which has its full name, an attribute of the package and importable from it.
pub fn add(parent: &Bound<PyModule>, module: &Bound<PyModule>, doc: &str) -> PyResult<()> {
    let name = module.name()?;
    module.setattr("__doc__", doc)?;
    module.delattr("__all__")?;
    parent.py().import("sys")?.getattr("modules")?.set_item(&name, module)?;
    parent.add(name.to_str()?.trim_start_matches("ndrs."), module)
}
