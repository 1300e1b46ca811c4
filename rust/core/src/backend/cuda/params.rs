//! What the host and the device code must agree on: the sizes of a launch, and the parameter of each
//! kernel in `device/standalone/`.
//!
//! Each struct mirrors the C++ struct of its name, which explains its fields. A test compiles the
//! kernels with assertions of these sizes and offsets.

/// The threads in a block of ndrs's own kernels.
pub(super) const BLOCK: usize = 256;
/// The threads that run in lockstep, and whose reads of neighbouring memory are merged.
pub(super) const WARP: usize = 32;
/// The most bytes that a thread moves with one instruction. A new tensor is aligned to that.
pub(super) const VECTOR_BYTES: usize = 16;

/// An address in a GPU's memory, or 0.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(super) struct DevicePtr(pub u64);

impl DevicePtr {
    pub const NULL: DevicePtr = DevicePtr(0);
}

/// Where a field lies in its struct, in bytes.
#[cfg(all(test, feature = "cuda"))]
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
}

/// How a struct lies in memory.
#[cfg(all(test, feature = "cuda"))]
#[derive(Clone, Debug)]
pub(super) struct StructLayout {
    pub name: &'static str,
    pub size: usize,
    pub fields: Vec<Field>,
}

macro_rules! mirrored {
    ($Struct:ident { $($field:ident: $type:ty),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug)]
        #[repr(C)]
        pub(super) struct $Struct {
            $(pub $field: $type,)+
        }

        #[cfg(all(test, feature = "cuda"))]
        impl $Struct {
            pub fn layout() -> StructLayout {
                StructLayout {
                    name: stringify!($Struct),
                    size: size_of::<$Struct>(),
                    fields: vec![$(Field {
                        name: stringify!($field),
                        offset: std::mem::offset_of!($Struct, $field),
                        size: size_of::<$type>(),
                    }),+],
                }
            }
        }
    };
}

macro_rules! params {
    ($($Params:ident in $file:literal $fields:tt)+) => {
        $(mirrored!($Params $fields);)+

        /// A kernel's parameter.
        #[derive(Clone, Copy, Debug)]
        pub(super) enum Params {
            $($Params($Params),)+
        }

        impl Params {
            /// The C++ that declares it, and the kernels that take it.
            pub fn source(&self) -> &'static str {
                match self {
                    $(Params::$Params(_) => include_str!(concat!("device/standalone/", $file)),)+
                }
            }

            /// The struct, to be passed to the driver by its address.
            pub fn as_struct(&self) -> &dyn std::any::Any {
                match self {
                    $(Params::$Params(params) => params,)+
                }
            }
        }

        /// The layout and the source of each parameter.
        #[cfg(all(test, feature = "cuda"))]
        pub(super) fn all() -> Vec<(StructLayout, &'static str)> {
            vec![$(($Params::layout(), include_str!(concat!("device/standalone/", $file)))),+]
        }
    };
}

mirrored!(Divisor { value: i64, magic: u64, shift: u64 });

impl Divisor {
    /// For `n` below 2⁶³, `n / value` is (`n` + the high half of `n` × magic) >> shift.
    pub fn new(value: usize) -> Divisor {
        let wide = value as u128;
        let shift = wide.next_power_of_two().ilog2();
        let magic = (((1 << shift) - wide) << 64) / wide + 1;
        Divisor { value: value as i64, magic: magic as u64, shift: shift.into() }
    }
}

mirrored!(Lanes { teams: i64, len: i64, part_len: i64, columns: Divisor, parts: Divisor });

params! {
    Scan in "scan.cuh" {
        out: DevicePtr,
        input: DevicePtr,
        carries: DevicePtr,
        lanes: Lanes,
        totals_only: bool,
    }

    Search in "search.cuh" {
        out: DevicePtr,
        input: DevicePtr,
        candidates: DevicePtr,
        input_len: i64,
        lanes: Lanes,
    }

    Flags in "mask.cuh" {
        words: DevicePtr,
        counts: DevicePtr,
        flags: DevicePtr,
        len: i64,
        parts: i64,
    }

    Compaction in "mask.cuh" {
        out: DevicePtr,
        values: DevicePtr,
        words: DevicePtr,
        ends: DevicePtr,
        parts: i64,
    }

    Transfer in "transfer.cuh" {
        first_block: DevicePtr,
        offsets: DevicePtr,
        dense: DevicePtr,
        pieces: i64,
        block_stride: i64,
        run_stride: i64,
        pieces_per_item: Divisor,
        items_per_run: Divisor,
        runs_per_block: Divisor,
        is_scatter: bool,
        repeats_one_item: bool,
    }

    Repeats in "transfer.cuh" {
        offsets: DevicePtr,
        table: DevicePtr,
        count: i64,
        slots: i64,
        marks: bool,
    }

    Product in "matmul.cuh" {
        out: DevicePtr,
        left: DevicePtr,
        right: DevicePtr,
        matrices: i64,
        rows: i64,
        cols: i64,
        depth: i64,
        left_strides: [i64; 3],
        right_strides: [i64; 3],
    }

    Fractions in "random.cuh" {
        out: DevicePtr,
        count: i64,
        key: u64,
        first_block: u64,
        bits: i32,
    }

    Normals in "random.cuh" {
        out: DevicePtr,
        count: i64,
        key: u64,
        first_radius_block: u64,
        first_angle_block: u64,
        mean: f64,
        std: f64,
    }

    Integers in "random.cuh" {
        out: DevicePtr,
        count: i64,
        key: u64,
        first_block: u64,
        least: u64,
        span: u64,
    }

    Packed in "linear.cuh" {
        out: DevicePtr,
        inputs: DevicePtr,
        codes: DevicePtr,
        scales: DevicePtr,
        input_count: i64,
        rows: i64,
        cols: i64,
        row_bytes: i64,
        scales_per_row: i64,
        block_rows: Divisor,
        block_cols: Divisor,
        input_sets: Divisor,
    }
}
