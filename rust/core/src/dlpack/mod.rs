//! DLPack 1.x, and the legacy form before it.

mod abi;
mod export;
mod import;

pub use abi::{DLTensor, Legacy, Managed, VERSION, Versioned, device_code, device_of};
pub use export::export;
pub use import::{import, import_with};
