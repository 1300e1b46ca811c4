//! Finds NVRTC and cuBLAS, in NVIDIA's Python packages or on the system.
//!
//! They are bound here and not through cudarc, which cannot be given a path or a major version.

use super::gpu::driver;
use crate::error::Result;
use crate::runtime::fork::lock;
use libloading::Library;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The folders of an installation that may hold its libraries.
const LIBRARY_FOLDERS: [&str; 5] = ["lib", "lib64", "bin", "bin/x64", "bin/x86_64"];

/// CUDA 13 dropped the devices before this compute capability, such as the V100.
const OLDEST_ARCH_OF_CUDA_13: u32 = 75;

/// What [`add_library_root`] was given.
static ROOTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Also looks for NVRTC and cuBLAS under `root`: a CUDA toolkit, or the `nvidia` folder of Python's
/// site-packages. `CUDA_PATH` and the system's library path are searched afterwards.
pub fn add_library_root(root: impl Into<PathBuf>) {
    lock(&ROOTS).push(root.into());
}

/// A loaded library, and the folder of its installation if that is known.
pub(crate) struct Found {
    pub library: Library,
    pub home: Option<PathBuf>,
}

/// The file name that NVIDIA gives a library on this system.
fn file_name(stem: &str, major: i32) -> String {
    match (cfg!(windows), stem) {
        (true, "nvrtc") => format!("nvrtc64_{major}0_0.dll"),
        (true, _) => format!("{stem}64_{major}.dll"),
        (false, _) => format!("lib{stem}.so.{major}"),
    }
}

/// The major versions that the driver can use, best first. One version serves all the devices.
fn majors() -> &'static [i32] {
    match driver() {
        Ok(driver) if driver.version < 13_000 => &[12],
        Ok(driver) if driver.archs.iter().any(|&arch| arch < OLDEST_ARCH_OF_CUDA_13) => &[12, 13],
        _ => &[13, 12],
    }
}

fn open(path: &Path) -> Option<Library> {
    // SAFETY: NVIDIA's libraries have sound initialisers.
    unsafe { Library::new(path) }.ok()
}

/// Loads, for the life of the process, each library in `folder` whose name contains `companion`.
fn preload(folder: &Path, companion: &str) {
    let Ok(entries) = folder.read_dir() else { return };
    for entry in entries.flatten() {
        if entry.file_name().to_string_lossy().contains(companion) {
            std::mem::forget(open(&entry.path()));
        }
    }
}

/// Loads the library file `name` from the installation at `home`, if it is there.
fn open_in(home: &Path, name: &str, companion: &str) -> Option<Library> {
    for folder in LIBRARY_FOLDERS {
        let folder = home.join(folder);
        let path = folder.join(name);
        if path.exists() {
            preload(&folder, companion);
            if let Some(library) = open(&path) {
                return Some(library);
            }
        }
    }
    None
}

/// Loads the library `stem`. `package` is its folder in the Python packages of CUDA 12. `companion`
/// is a library in the same folder that `stem` opens by name, and so must be loaded first.
pub(crate) fn find(stem: &str, package: &str, companion: &str) -> Result<Found> {
    let mut roots = lock(&ROOTS).clone();
    roots.extend(std::env::var_os("CUDA_PATH").map(PathBuf::from));
    for &major in majors() {
        let name = file_name(stem, major);
        for root in &roots {
            for home in [root.join(format!("cu{major}")), root.join(package), root.clone()] {
                if let Some(library) = open_in(&home, &name, companion) {
                    return Ok(Found { library, home: Some(home) });
                }
            }
        }
        if let Some(library) = open(name.as_ref()) {
            return Ok(Found { library, home: None });
        }
    }
    let extra = if majors()[0] == 12 { "cuda12" } else { "cuda" };
    let name = file_name(stem, majors()[0]);
    bail!(
        Device,
        "cuda: {name} was not found; install the Python package's `{extra}` extra, or set CUDA_PATH to a CUDA toolkit"
    )
}

/// Declares a struct of a library's functions, each of which returns a status, and a `bind`
/// constructor that looks them up.
macro_rules! bindings {
    ($Name:ident { $($function:ident($($Arg:ty),*);)+ }) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        struct $Name {
            $($function: unsafe extern "C" fn($($Arg),*) -> std::ffi::c_int,)+
        }

        impl $Name {
            fn bind(library: libloading::Library) -> $crate::error::Result<$Name> {
                let library = Box::leak(Box::new(library));
                let missing = |error: libloading::Error| error!(Device, "cuda: {error}");
                // SAFETY: the signatures are those of NVIDIA's headers, and the library stays loaded.
                unsafe { Ok($Name { $($function: *library.get(stringify!($function)).map_err(missing)?,)+ }) }
            }
        }
    };
}
pub(crate) use bindings;
