//! The parameter of each kernel in `device/static_kernels.cuh`.
//!
//! Each struct mirrors the C++ struct of its name, which explains its fields. A test compiles the
//! kernels with assertions of these sizes and offsets.

/// An address in a GPU's memory, or 0.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(super) struct DevicePtr(pub u64);

/// Where a field lies in its struct, in bytes.
#[cfg(all(test, feature = "cuda"))]
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
}

/// The kernel that takes a struct, and how that lies in memory.
#[cfg(all(test, feature = "cuda"))]
#[derive(Clone, Debug)]
pub(super) struct StructLayout {
    pub kernel: &'static str,
    pub size: usize,
    pub fields: Vec<Field>,
}

macro_rules! params {
    ($($kernel:ident($Params:ident { $($field:ident: $type:ty,)+ }))+) => {
        $(
            #[derive(Clone, Copy, Debug)]
            #[repr(C)]
            pub(super) struct $Params {
                $(pub $field: $type,)+
            }
        )+

        /// A kernel's parameter, which tells the kernel too.
        #[derive(Clone, Copy, Debug)]
        pub(super) enum Params {
            $($Params($Params),)+
        }

        impl Params {
            /// The kernel's name in the C++ source.
            pub fn kernel(&self) -> &'static str {
                match self {
                    $(Params::$Params(_) => stringify!($kernel),)+
                }
            }

            /// The number of threads that have work.
            pub fn threads(&self) -> usize {
                match self {
                    $(Params::$Params(params) => params.threads as usize,)+
                }
            }

            /// The struct, to be passed to the driver by its address.
            pub fn as_struct(&self) -> &dyn std::any::Any {
                match self {
                    $(Params::$Params(params) => params,)+
                }
            }
        }

        #[cfg(all(test, feature = "cuda"))]
        pub(super) fn layouts() -> Vec<StructLayout> {
            vec![$(StructLayout {
                kernel: stringify!($kernel),
                size: size_of::<$Params>(),
                fields: vec![$(Field {
                    name: stringify!($field),
                    offset: std::mem::offset_of!($Params, $field),
                    size: size_of::<$type>(),
                }),+],
            }),+]
        }
    };
}

params! {
    scan(Scan {
        threads: i64,
        out: DevicePtr,
        input: DevicePtr,
        carries: DevicePtr,
        len: i64,
        inner: i64,
        chunk_len: i64,
        is_product: bool,
        totals_only: bool,
    })

    best_position(Search {
        threads: i64,
        out: DevicePtr,
        input: DevicePtr,
        len: i64,
        inner: i64,
        part_len: i64,
        seeks_greatest: bool,
    })

    transfer(Transfer {
        threads: i64,
        first_block: DevicePtr,
        offsets: DevicePtr,
        dense: DevicePtr,
        offset_count: i64,
        block_stride: i64,
        run_len: i64,
        run_stride: i64,
        dense_stride: i64,
        pieces: i64,
        is_scatter: bool,
    })

    keep_last(Repeats {
        threads: i64,
        offsets: DevicePtr,
        table: DevicePtr,
        slots: i64,
        marks: bool,
    })

    integer_matmul(Product {
        threads: i64,
        out: DevicePtr,
        left: DevicePtr,
        right: DevicePtr,
        rows: i64,
        cols: i64,
        depth: i64,
        left_strides: [i64; 3],
        right_strides: [i64; 3],
    })

    philox(Random {
        threads: i64,
        out: DevicePtr,
        key: u64,
        first_block: u64,
        most: u64,
        is_bounded: bool,
    })

    packed_linear(Packed {
        threads: i64,
        out: DevicePtr,
        inputs: DevicePtr,
        codes: DevicePtr,
        scales: DevicePtr,
        rows: i64,
        cols: i64,
        block_rows: i64,
        block_cols: i64,
        code: i32,
    })
}
