//! Compiling CUDA C++. This needs no GPU and no driver.

use crate::error::Result;
use crate::runtime::cuda::libraries::{self, Found, bindings};
use crate::runtime::host;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

type Program = *mut c_void;

bindings!(Functions {
    nvrtcVersion(*mut c_int, *mut c_int);
    nvrtcGetNumSupportedArchs(*mut c_int);
    nvrtcGetSupportedArchs(*mut c_int);
    nvrtcCreateProgram(*mut Program, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char);
    nvrtcDestroyProgram(*mut Program);
    nvrtcAddNameExpression(Program, *const c_char);
    nvrtcCompileProgram(Program, c_int, *const *const c_char);
    nvrtcGetLoweredName(Program, *const c_char, *mut *const c_char);
    nvrtcGetProgramLogSize(Program, *mut usize);
    nvrtcGetProgramLog(Program, *mut u8);
    nvrtcGetCUBINSize(Program, *mut usize);
    nvrtcGetCUBIN(Program, *mut u8);
    nvrtcGetPTXSize(Program, *mut usize);
    nvrtcGetPTX(Program, *mut u8);
});

/// A kernel's source, and how to compile it.
pub(crate) struct Unit {
    pub source: String,
    /// The kernel's name in the source.
    pub name: String,
    pub options: Vec<String>,
}

impl Unit {
    /// One of ndrs's own kernels. Fusing a multiply and an add would change values.
    pub fn own(source: String, name: &str) -> Unit {
        Unit {
            source,
            name: name.into(),
            options: vec!["--fmad=false".into(), "-std=c++17".into()],
        }
    }
}

/// A CUBIN or PTX, and the kernel's symbol in it.
#[derive(Debug, PartialEq)]
pub(crate) struct Image {
    pub code: Vec<u8>,
    pub symbol: CString,
}

pub(crate) struct Nvrtc {
    functions: Functions,
    pub version: (c_int, c_int),
    archs: Vec<c_int>,
    includes: Vec<String>,
}

pub(crate) fn c_string(text: &str) -> Result<CString> {
    CString::new(text)
        .map_err(|_| error!(Value, "cuda: a kernel's source, name and options cannot contain NUL"))
}

impl Nvrtc {
    pub fn get() -> Result<&'static Nvrtc> {
        static NVRTC: OnceLock<Nvrtc> = OnceLock::new();
        if let Some(nvrtc) = NVRTC.get() {
            return Ok(nvrtc);
        }
        let Found { library, home } =
            host::without_gil(|| libraries::find("nvrtc", "cuda_nvrtc", "nvrtc-builtins"))?;
        let (functions, mut version, mut count) = (Functions::bind(library)?, (0, 0), 0);
        // SAFETY: each call writes as many integers as it is given room for.
        let archs = unsafe {
            (functions.nvrtcVersion)(&mut version.0, &mut version.1);
            (functions.nvrtcGetNumSupportedArchs)(&mut count);
            let mut archs = vec![0; count as usize];
            (functions.nvrtcGetSupportedArchs)(archs.as_mut_ptr());
            archs
        };
        // Users' kernels may include cuda_fp16.h and the like.
        let folders = home
            .iter()
            .flat_map(|home| [home.join("include"), home.join("../cuda_runtime/include")]);
        let includes = folders
            .filter(|folder| folder.is_dir())
            .map(|folder| format!("-I{}", folder.display()))
            .collect();
        Ok(NVRTC.get_or_init(|| Nvrtc { functions, version, archs, includes }))
    }

    /// Compiles to CUBIN; or, for a device newer than the compiler, to PTX for the driver to finish.
    pub fn compile(&self, unit: &Unit, arch: u32) -> Result<Image> {
        let (f, (major, minor)) = (&self.functions, self.version);
        let Some(&known) = self.archs.iter().filter(|&&known| known as u32 <= arch).max() else {
            bail!(
                Device,
                "cuda: NVRTC {major}.{minor} cannot compile for sm_{arch}; install the one from CUDA 12"
            );
        };
        let exact = known as u32 == arch;
        let target = [format!("-arch={}_{known}", if exact { "sm" } else { "compute" })];
        let options = target.iter().chain(&unit.options).chain(&self.includes);
        let options: Vec<CString> =
            options.map(|option| c_string(option)).collect::<Result<_>>()?;
        let options: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
        let (source, name) = (c_string(&unit.source)?, c_string(&unit.name)?);
        let (mut program, mut symbol) = (null_mut(), null());
        // SAFETY: every pointer is to a live C string, or to a buffer of the size that NVRTC asked for.
        // The symbol is copied before the program is destroyed.
        unsafe {
            if (f.nvrtcCreateProgram)(
                &mut program,
                source.as_ptr(),
                c"kernel.cu".as_ptr(),
                0,
                null(),
                null(),
            ) != 0
            {
                bail!(Device, "cuda: NVRTC could not start on {}", unit.name);
            }
            let fetch = |size: unsafe extern "C" fn(_, _) -> _,
                         get: unsafe extern "C" fn(_, _) -> _| {
                let mut length = 0;
                size(program, &raw mut length);
                let mut bytes = vec![0; length];
                get(program, bytes.as_mut_ptr());
                bytes
            };
            let compiled = (f.nvrtcAddNameExpression)(program, name.as_ptr()) == 0
                && (f.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr()) == 0
                && (f.nvrtcGetLoweredName)(program, name.as_ptr(), &mut symbol) == 0;
            let result = if compiled {
                let code = if exact {
                    fetch(f.nvrtcGetCUBINSize, f.nvrtcGetCUBIN)
                } else {
                    fetch(f.nvrtcGetPTXSize, f.nvrtcGetPTX)
                };
                Ok(Image { code, symbol: CStr::from_ptr(symbol).into() })
            } else {
                let log = fetch(f.nvrtcGetProgramLogSize, f.nvrtcGetProgramLog);
                let log = String::from_utf8_lossy(&log);
                Err(error!(
                    Compile,
                    "cuda: {} does not compile:\n{}",
                    unit.name,
                    log.trim_end_matches(['\0', '\n'])
                ))
            };
            (f.nvrtcDestroyProgram)(&mut program);
            result
        }
    }
}
