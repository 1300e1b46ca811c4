//! Compiling CUDA C++. This needs no GPU and no driver.

use crate::error::Result;
use crate::runtime::cuda::libraries::{self, Found, bindings};
use crate::runtime::host;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

type Handle = *mut c_void;

bindings!(Functions {
    nvrtcVersion(*mut c_int, *mut c_int);
    nvrtcGetNumSupportedArchs(*mut c_int);
    nvrtcGetSupportedArchs(*mut c_int);
    nvrtcCreateProgram(*mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char);
    nvrtcDestroyProgram(*mut Handle);
    nvrtcAddNameExpression(Handle, *const c_char);
    nvrtcCompileProgram(Handle, c_int, *const *const c_char);
    nvrtcGetLoweredName(Handle, *const c_char, *mut *const c_char);
    nvrtcGetProgramLogSize(Handle, *mut usize);
    nvrtcGetProgramLog(Handle, *mut u8);
    nvrtcGetCUBINSize(Handle, *mut usize);
    nvrtcGetCUBIN(Handle, *mut u8);
    nvrtcGetPTXSize(Handle, *mut usize);
    nvrtcGetPTX(Handle, *mut u8);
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

/// The compiler.
pub(crate) struct Nvrtc {
    functions: Functions,
    /// The major and minor numbers.
    pub version: (c_int, c_int),
    /// The compute capabilities that it can compile for.
    archs: Vec<c_int>,
    include_options: Vec<String>,
}

pub(crate) fn c_string(text: &str) -> Result<CString> {
    CString::new(text)
        .map_err(|_| error!(Value, "cuda: a kernel's source, name and options cannot contain NUL"))
}

impl Nvrtc {
    /// The compiler, which is loaded on first use.
    pub fn get() -> Result<&'static Nvrtc> {
        static NVRTC: OnceLock<Nvrtc> = OnceLock::new();
        if let Some(nvrtc) = NVRTC.get() {
            return Ok(nvrtc);
        }
        let nvrtc = Nvrtc::load()?;
        Ok(NVRTC.get_or_init(|| nvrtc))
    }

    fn load() -> Result<Nvrtc> {
        let Found { library, home } =
            host::without_gil(|| libraries::find("nvrtc", "cuda_nvrtc", "nvrtc-builtins"))?;
        let functions = Functions::bind(library)?;
        let mut version = (0, 0);
        let mut arch_count = 0;
        // SAFETY: each call writes as many integers as it is given room for.
        let archs = unsafe {
            (functions.nvrtcVersion)(&mut version.0, &mut version.1);
            (functions.nvrtcGetNumSupportedArchs)(&mut arch_count);
            let mut archs = vec![0; arch_count as usize];
            (functions.nvrtcGetSupportedArchs)(archs.as_mut_ptr());
            archs
        };
        // Users' kernels may include cuda_fp16.h and the like.
        let mut include_options = vec![];
        if let Some(home) = home {
            for folder in [home.join("include"), home.join("../cuda_runtime/include")] {
                if folder.is_dir() {
                    include_options.push(format!("-I{}", folder.display()));
                }
            }
        }
        Ok(Nvrtc { functions, version, archs, include_options })
    }

    /// The newest compute capability that it can compile for, and whose code runs on `arch`.
    pub fn nearest_arch(&self, arch: u32) -> Result<u32> {
        let supported = self.archs.iter().map(|&supported| supported as u32);
        let Some(nearest) = supported.filter(|&supported| supported <= arch).max() else {
            let (major, minor) = self.version;
            bail!(
                Device,
                "cuda: NVRTC {major}.{minor} cannot compile for sm_{arch}; install the Python package's `cuda12` extra"
            );
        };
        Ok(nearest)
    }

    /// Compiles to CUBIN; or, for a device newer than the compiler, to PTX for the driver to finish.
    pub fn compile(&self, unit: &Unit, arch: u32) -> Result<Image> {
        let nearest = self.nearest_arch(arch)?;
        let makes_cubin = nearest == arch;
        let target = if makes_cubin { "sm" } else { "compute" };
        let mut options = vec![c_string(&format!("-arch={target}_{nearest}"))?];
        for option in unit.options.iter().chain(&self.include_options) {
            options.push(c_string(option)?);
        }

        let functions = &self.functions;
        let program = Program::create(functions, unit)?;
        let Some(symbol) = program.compile(&c_string(&unit.name)?, &options) else {
            let log = program.fetch(functions.nvrtcGetProgramLogSize, functions.nvrtcGetProgramLog);
            let log = String::from_utf8_lossy(&log);
            let log = log.trim_end_matches(['\0', '\n']);
            bail!(Compile, "cuda: {} does not compile:\n{log}", unit.name);
        };
        let code = if makes_cubin {
            program.fetch(functions.nvrtcGetCUBINSize, functions.nvrtcGetCUBIN)
        } else {
            program.fetch(functions.nvrtcGetPTXSize, functions.nvrtcGetPTX)
        };
        Ok(Image { code, symbol })
    }
}

/// One compilation.
struct Program<'a> {
    functions: &'a Functions,
    handle: Handle,
}

impl<'a> Program<'a> {
    fn create(functions: &'a Functions, unit: &Unit) -> Result<Self> {
        let source = c_string(&unit.source)?;
        let file_name = c"kernel.cu".as_ptr();
        let mut handle = null_mut();
        // SAFETY: both strings are live and end with a NUL, and there are no headers to point to.
        let status = unsafe {
            (functions.nvrtcCreateProgram)(
                &mut handle,
                source.as_ptr(),
                file_name,
                0,
                null(),
                null(),
            )
        };
        if status != 0 {
            bail!(Device, "cuda: NVRTC could not start on {}", unit.name);
        }
        Ok(Program { functions, handle })
    }

    /// Compiles it, and gives the symbol of the kernel called `name`; or `None` if that fails.
    fn compile(&self, name: &CStr, options: &[CString]) -> Option<CString> {
        let Program { functions, handle } = *self;
        let options: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
        let option_count = options.len() as c_int;
        let mut symbol = null();
        // SAFETY: the program and every string are live. The symbol is copied while the program is.
        unsafe {
            let compiled = (functions.nvrtcAddNameExpression)(handle, name.as_ptr()) == 0
                && (functions.nvrtcCompileProgram)(handle, option_count, options.as_ptr()) == 0
                && (functions.nvrtcGetLoweredName)(handle, name.as_ptr(), &mut symbol) == 0;
            compiled.then(|| CStr::from_ptr(symbol).into())
        }
    }

    /// One of its outputs, given the pair of functions that measure and copy that.
    fn fetch(
        &self,
        get_size: unsafe extern "C" fn(Handle, *mut usize) -> c_int,
        get_bytes: unsafe extern "C" fn(Handle, *mut u8) -> c_int,
    ) -> Vec<u8> {
        let mut size = 0;
        // SAFETY: the program is live, and the buffer has the size that NVRTC asked for.
        unsafe {
            get_size(self.handle, &mut size);
            let mut bytes = vec![0; size];
            get_bytes(self.handle, bytes.as_mut_ptr());
            bytes
        }
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        unsafe { (self.functions.nvrtcDestroyProgram)(&mut self.handle) };
    }
}
