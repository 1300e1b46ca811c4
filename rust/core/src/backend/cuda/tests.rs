//! Compiles kernels with NVRTC, which needs no GPU. `make test` installs it and sets `CUDA_PATH`.
//! Without NVRTC these tests fail.

use super::cache::compile_in;
use super::execute::Launch;
use super::nvrtc::{Nvrtc, Unit};
use super::params::{self, Field, StructLayout};
use super::stage::{BoundStage, Form};
use super::{source, standalone};
use crate::dtype::{DType, Kind};
use crate::layout::AxisSet;
use crate::plan::{Class, Loop, Operand, Plan};
use crate::program::{Cast, Expr, Fold, Op, Program, Reduce, Value};
use crate::runtime::{Isa, pool};
use std::collections::HashSet;

/// How the input of a loop lies in memory.
struct Case {
    shape: [usize; 2],
    /// In elements.
    strides: [isize; 2],
    /// The bytes by which it is misaligned.
    skew: usize,
}

const CASES: [Case; 9] = [
    Case { shape: [64, 256], strides: [256, 1], skew: 0 },
    Case { shape: [64, 256], strides: [0, 1], skew: 0 },
    Case { shape: [64, 256], strides: [512, 1], skew: 0 },
    Case { shape: [640, 3], strides: [4, 1], skew: 0 },
    Case { shape: [64, 256], strides: [1, 64], skew: 0 },
    Case { shape: [64, 256], strides: [1024, -3], skew: 0 },
    Case { shape: [64, 256], strides: [256, 1], skew: 1 },
    Case { shape: [3, 256], strides: [1, 3], skew: 0 },
    Case { shape: [1 << 24, 256], strides: [512, 1], skew: 0 },
];

const NO_AXES: AxisSet = AxisSet(0);
const ROWS: AxisSet = AxisSet(0b01);
const COLUMNS: AxisSet = AxisSet(0b10);
const REDUCED_AXES: [AxisSet; 3] = [ROWS, COLUMNS, AxisSet(0b11)];

/// The plan for a loop from a case's input to a dense output.
fn plan(case: &Case, dtype: DType, reduced: AxisSet) -> Plan {
    let operand = |strides: [isize; 2], skew: usize| Operand {
        address: (1 << 40) + skew,
        strides: strides.iter().map(|stride| stride * dtype.itemsize() as isize).collect(),
        dtype,
    };
    let output_strides = match reduced {
        NO_AXES => [case.shape[1] as isize, 1],
        ROWS => [0, 1],
        COLUMNS => [1, 0],
        _ => [0, 0],
    };
    let operands = [operand(case.strides, case.skew), operand(output_strides, 0)];
    // A map follows its output, and a reduction its input.
    let lead = usize::from(reduced == NO_AXES);
    Plan::new(&case.shape, reduced, operands.into_iter().collect(), Some(lead))
}

/// A program with every op and cast that takes `dtype`, and the one value that all of them go into.
fn program_with_every_op(dtype: DType) -> (Program, Value) {
    let mut program = Program::default();
    let x = program.push(dtype, Expr::Input(0));
    let one = program.constant(1, dtype);
    let bits_dtype = DType::of(Kind::Unsigned, dtype.itemsize()).unwrap_or(dtype);
    let mut results = vec![program.push(bits_dtype, Expr::Cast(Cast::Bits, x))];
    for &to in DType::ALL.iter().filter(|&&to| dtype.check_cast("astype", to).is_ok()) {
        results.extend([program.cast(x, to), program.cast_saturating(x, to, false)]);
    }
    let flag = program.cast(x, DType::Bool);
    for &op in Op::ALL.iter().filter(|op| op.supports(dtype)) {
        results.push(program.apply(op, &[flag, one, x][3 - op.arity()..]));
    }
    let mut sum = program.constant(0, DType::F64);
    for result in results {
        let term = program.cast(result, DType::F64);
        sum = program.apply(Op::Add, &[sum, term]);
    }
    let result = program.cast(sum, dtype);
    (program, result)
}

/// The launch of a map whose one input has the dtype of the `value` that it stores.
fn launch_storing(program: &Program, value: Value, case: &Case) -> Launch {
    let map = Loop {
        plan: plan(case, program.dtype(value), NO_AXES),
        program,
        inputs: 1,
        stores: [value][..].into(),
        reduce: None,
    };
    let form = Form::of_map(&map.plan, 1);
    Launch::map(form, BoundStage::of_loop(&map, form))
}

/// One fold along each of some sets of axes, and then every fold together by rows.
fn reduce_launches(dtype: DType, case: &Case, axis_sets: &[AxisSet]) -> Vec<Launch> {
    let wide = dtype.widened();
    let mut widen = Program::default();
    let x = widen.push(dtype, Expr::Input(0));
    let value = widen.cast(x, wide);
    let mut finish = Program::default();
    let total = finish.push(wide, Expr::Input(0));
    finish.cast(total, dtype);

    let mut reduces = vec![];
    for &fold in Fold::ALL.iter().filter(|fold| fold.kernels(wide, Isa::BASELINE).is_some()) {
        reduces.push(Reduce { fold, value, axes: COLUMNS, finish: finish.clone(), retry: None });
    }
    let along = |axes: AxisSet, reduce| Loop {
        plan: plan(case, dtype, axes),
        program: &widen,
        inputs: 1,
        stores: [][..].into(),
        reduce: Some(reduce),
    };
    let mut launches = vec![];
    for &axes in axis_sets {
        launches.push(Launch::reduce(&along(axes, &reduces[0]), 0));
    }
    let by_rows: Vec<Loop> = reduces.iter().map(|reduce| along(COLUMNS, reduce)).collect();
    launches.push(Launch::rows(&by_rows));
    launches
}

/// The generated kernels for a dtype in a layout, each with the architecture to compile it for.
fn generated_jobs(dtype: DType, case: &Case, axis_sets: &[AxisSet], arch: u32) -> Vec<(Unit, u32)> {
    let mut launches = reduce_launches(dtype, case, axis_sets);
    let (program, value) = program_with_every_op(dtype);
    launches.push(launch_storing(&program, value, case));
    launches.iter().map(|launch| (source::unit(&launch.spec), arch)).collect()
}

/// Some of the kernels that take a struct, with every form of each among them.
fn kernels_taking(layout: &StructLayout) -> &'static [&'static str] {
    match layout.name {
        "Scan" => &[
            "scan<f32, f64, f32, false, 32>",
            "scan<Truth, u64, i64, false, 1>",
            "scan<bfloat16, f64, bfloat16, true, 1>",
            "scan<c64, c128, c64, true, 32>",
        ],
        "Search" => &[
            "best_position<float16, f32, true, false, 32>",
            "best_position<Truth, u32, false, true, 1>",
            "best_position<i8, i8, true, true, 32>",
        ],
        "Flags" => &["pack_flags"],
        "Compaction" => &["compact<u64, true>", "compact<Pack<u64, 2>, false>"],
        "Transfer" => &["transfer<u8>", "transfer<Pack<u64, 2>>"],
        "Repeats" => &["keep_last"],
        "Product" => &["thin_matmul<i8, u32>", "tiled_matmul<i16, u32>", "tiled_matmul<u64, u64>"],
        "Fractions" => &["fractions<float8_e4m3fn, f32>", "fractions<f64, f64>"],
        "Normals" => &["normals<float16, f32>", "normals<f64, f64>"],
        "Integers" => &["integers<u8>"],
        "Packed" => &["packed_linear<Code::I4, 8, true>", "packed_linear<Code::E4M3, 1, false>"],
        other => panic!("no kernel is listed for {other}"),
    }
}

/// C++ that compiles only if the type `name` has `layout`.
fn assertions(name: &str, layout: &StructLayout) -> String {
    let mut text = String::new();
    let mut assert_equal = |expression: String, what: String, value: usize| {
        text += &format!("static_assert({expression} == {value}, \"Rust has {what} {value}\");\n");
    };
    assert_equal(format!("sizeof({name})"), "a struct of size".into(), layout.size);
    for Field { name: field, offset, size } in &layout.fields {
        // NVRTC has no `offsetof` without a header.
        assert_equal(
            format!("__INTADDR__(&(({name}*)0)->{field})"),
            format!("{field} at"),
            *offset,
        );
        assert_equal(format!("sizeof({name}::{field})"), format!("{field} of size"), *size);
    }
    text
}

/// A kernel that compiles only if its parameter has `layout`, and the structs within are right too.
fn unit_asserting(layout: &StructLayout, source: &str, kernel: &str) -> Unit {
    let mut unit = standalone::unit(source, kernel);
    unit.source += "template <class P> __device__ P parameter_of(void (*)(P));\n";
    unit.source += &format!("typedef decltype(parameter_of(&{kernel})) Params;\n");
    unit.source += &assertions("Params", layout);
    for inner in [params::Divisor::layout(), params::Lanes::layout()] {
        unit.source += &assertions(inner.name, &inner);
    }
    unit
}

#[test]
fn the_standalone_kernels_compile_and_take_the_structs_that_rust_passes() {
    let mut jobs = vec![];
    for (layout, source) in params::all() {
        for kernel in kernels_taking(&layout) {
            jobs.push((unit_asserting(&layout, source, kernel), ARCHS[jobs.len() % 2]));
        }
    }
    compile_all(&jobs);
}

#[test]
fn a_struct_that_differs_from_the_kernels_is_noticed() {
    let nvrtc = nvrtc();
    let (right, source) = params::all().into_iter().find(|(it, _)| it.name == "Integers").unwrap();
    let mut swapped = right.clone();
    swapped.fields[2].offset = right.fields[3].offset;
    swapped.fields[3].offset = right.fields[2].offset;
    let mut narrowed = right.clone();
    narrowed.fields[2].size = 4;
    let shortened = StructLayout { size: right.size - 8, ..right };
    let cases = [
        (swapped, "Rust has key at 24"),
        (narrowed, "Rust has key of size 4"),
        (shortened, "Rust has a struct of size 40"),
    ];
    for (layout, complaint) in cases {
        let unit = unit_asserting(&layout, source, "integers<u8>");
        let error = nvrtc.compile(&unit, 90).unwrap_err().to_string();
        assert!(error.contains(&format!("failed with \"{complaint}\"")), "{error}");
    }
}

#[test]
fn a_divisor_divides_numbers_of_any_size() {
    let edges =
        (0..63).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit, (1 << bit) + 1, 3 << bit >> 2]);
    let edges: Vec<u64> = edges.chain([i64::MAX as u64]).collect();
    for &value in edges.iter().filter(|&&value| value > 0) {
        let params::Divisor { magic, shift, .. } = params::Divisor::new(value as usize);
        for number in edges.iter().flat_map(|&edge| [edge, (edge / value * value).max(1) - 1]) {
            let high = ((u128::from(number) * u128::from(magic)) >> 64) as u64;
            assert_eq!((high + number) >> shift, number / value, "{number} / {value}");
        }
    }
}

#[test]
fn the_folds_of_a_kernel_share_their_memory() {
    let mut spec = reduce_launches(DType::C128, &CASES[0], &[]).remove(0).spec;
    // An array for each would pass the 48 KiB that a kernel may have.
    spec.stages = std::iter::repeat_n(spec.stages[0].clone(), 13).collect();
    compile_all(&[(source::unit(&spec), 90)]);
}

#[test]
fn float32_activations_and_powers_use_no_float64() {
    let ptx_of = |ops: &[Op]| {
        let mut program = Program::default();
        let mut value = program.push(DType::F32, Expr::Input(0));
        for &op in ops {
            value = program.apply(op, &[value; 2][..op.arity()]);
        }
        let unit = source::unit(&launch_storing(&program, value, &CASES[0]).spec);
        // A device that is newer than the compiler gets PTX.
        String::from_utf8(nvrtc().compile(&unit, u32::MAX).unwrap().code).unwrap()
    };
    let ops = [Op::Sigmoid, Op::Silu, Op::Gelu, Op::GeluTanh, Op::Pow, Op::Hypot];
    assert!(!ptx_of(&ops).contains(".f64"));
    assert!(ptx_of(&[Op::Tan]).contains(".f64"));
}

fn nvrtc() -> &'static Nvrtc {
    Nvrtc::get().unwrap_or_else(|error| {
        panic!("{error}. Run `make test`, or leave these tests out with `--skip backend::cuda`.")
    })
}

fn compile_all(jobs: &[(Unit, u32)]) {
    let nvrtc = nvrtc();
    pool::for_each(pool::threads_for(jobs.len(), usize::MAX), jobs.len(), &|part| {
        for (unit, arch) in &jobs[part] {
            let image = nvrtc.compile(unit, *arch).unwrap_or_else(|error| panic!("{error}"));
            assert!(image.code.starts_with(b"\x7fELF"));
        }
    });
    println!("compiled {} kernels", jobs.len());
}

/// From before the fp8 instructions, and after.
const ARCHS: [u32; 2] = [75, 90];

#[test]
fn the_cases_cover_every_layout_class() {
    let class = |case| {
        let plan = plan(case, DType::F32, NO_AXES);
        plan.class(&plan.operands[0])
    };
    use Class::*;
    let classes: HashSet<_> = CASES.iter().map(|case| class(case).name()).collect();
    assert_eq!(
        classes,
        [Contiguous, Broadcast, InnerContiguous, TinyInner, Transposed, General]
            .map(Class::name)
            .into()
    );
}

#[test]
fn a_sample_compiles() {
    let mut jobs = vec![];
    for (number, &dtype) in DType::ALL.iter().enumerate() {
        let case = &CASES[number % CASES.len()];
        jobs.extend(generated_jobs(dtype, case, &[REDUCED_AXES[number % 3]], ARCHS[number % 2]));
    }
    compile_all(&jobs);
}

#[test]
#[ignore = "takes minutes; run it with `make cuda-compile`"]
fn every_combination_compiles() {
    let mut jobs = vec![];
    for (dtype_number, &dtype) in DType::ALL.iter().enumerate() {
        for (case_number, case) in CASES.iter().enumerate() {
            let arch = ARCHS[(dtype_number + case_number) % 2];
            jobs.extend(generated_jobs(dtype, case, &REDUCED_AXES, arch));
        }
    }
    compile_all(&jobs);
}

#[test]
fn the_disk_cache_survives_races_damage_and_a_folder_that_cannot_be_made() {
    let nvrtc = nvrtc();
    let folder = tempfile::tempdir().unwrap();
    let unit = Unit::own("__global__ void go(int* x) { *x = 1; }".into(), "go");
    let right = nvrtc.compile(&unit, 90).unwrap();
    let cached = || compile_in(folder.path(), &unit, 90).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(cached(), right));
        }
    });
    let files: Vec<_> =
        folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    let [file] = &files[..] else { panic!("expected one entry, not {files:?}") };
    let whole = std::fs::read(file).unwrap();
    let written = file.metadata().unwrap().modified().unwrap();
    assert_eq!(cached(), right);
    assert_eq!(file.metadata().unwrap().modified().unwrap(), written);
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&whole[..0], &whole[..whole.len() - 1], &flipped] {
        std::fs::write(file, damaged).unwrap();
        assert_eq!(cached(), right);
        assert_eq!(std::fs::read(file).unwrap(), whole);
    }
    assert_eq!(compile_in(&file.join("below a file"), &unit, 90).unwrap(), right);
    assert_ne!(compile_in(folder.path(), &unit, 75).unwrap(), right);
}
