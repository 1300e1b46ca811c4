//! Compiles kernels with NVRTC, which needs no GPU. `make test` installs it and sets `CUDA_PATH`.
//! Without NVRTC these tests fail.

use super::cache::compile_in;
use super::execute::Launch;
use super::nvrtc::{Nvrtc, Unit};
use super::params::{self, StructLayout};
use super::stage::{BoundStage, Form};
use super::{source, static_kernels};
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

const CASES: [Case; 8] = [
    Case { shape: [64, 256], strides: [256, 1], skew: 0 },
    Case { shape: [64, 256], strides: [0, 1], skew: 0 },
    Case { shape: [64, 256], strides: [512, 1], skew: 0 },
    Case { shape: [640, 3], strides: [4, 1], skew: 0 },
    Case { shape: [64, 256], strides: [1, 64], skew: 0 },
    Case { shape: [64, 256], strides: [1024, -3], skew: 0 },
    Case { shape: [64, 256], strides: [256, 1], skew: 1 },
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

fn map_launch(dtype: DType, case: &Case) -> Launch {
    let (program, value) = program_with_every_op(dtype);
    let map = Loop {
        plan: plan(case, dtype, NO_AXES),
        program: &program,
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
    launches.push(map_launch(dtype, case));
    launches.iter().map(|launch| (source::unit(&launch.spec), arch)).collect()
}

/// Some template arguments that a static kernel is launched with.
fn template_arguments(kernel: &str) -> Vec<Option<DType>> {
    use DType::*;
    let dtypes: &[DType] = match kernel {
        "scan" => &[I64, U64, F64, C128],
        "best_position" => &[U8, I64, F32],
        "transfer" => &[U8, U64],
        "integer_matmul" => &[I8, U64],
        _ => return vec![None],
    };
    dtypes.iter().copied().map(Some).collect()
}

/// A static kernel that compiles only if its parameter has `layout`.
fn unit_asserting(layout: &StructLayout, dtype: Option<DType>) -> Unit {
    let mut unit = static_kernels::unit(layout.kernel, dtype);
    unit.source += "template <class P> __device__ P parameter_of(void (*)(P));\n";
    unit.source += &format!("typedef decltype(parameter_of(&{})) Params;\n", unit.name);
    let mut assert_equal = |expression: String, value: usize| {
        let message = format!("Rust has {expression} as {value}");
        unit.source += &format!("static_assert({expression} == {value}, {message:?});\n");
    };
    assert_equal("sizeof(Params)".into(), layout.size);
    for field in &layout.fields {
        assert_equal(format!("OFFSET_OF({})", field.name), field.offset);
        assert_equal(format!("sizeof(Params::{})", field.name), field.size);
    }
    // NVRTC has no `offsetof` without a header.
    unit.source.insert_str(0, "#define OFFSET_OF(field) __INTADDR__(&((Params*)0)->field)\n");
    unit
}

#[test]
fn the_static_kernels_compile_and_take_the_structs_that_rust_passes() {
    let mut jobs = vec![];
    for layout in params::layouts() {
        for dtype in template_arguments(layout.kernel) {
            jobs.push((unit_asserting(&layout, dtype), ARCHS[jobs.len() % 2]));
        }
    }
    compile_all(&jobs);
}

#[test]
fn a_struct_that_differs_from_the_kernels_is_noticed() {
    let nvrtc = nvrtc();
    let right = params::layouts().into_iter().find(|layout| layout.kernel == "philox").unwrap();
    let mut swapped = right.clone();
    swapped.fields[2].offset = right.fields[3].offset;
    swapped.fields[3].offset = right.fields[2].offset;
    let mut narrowed = right.clone();
    narrowed.fields[2].size = 4;
    let shortened = StructLayout { size: right.size - 8, ..right };
    let cases = [
        (swapped, "Rust has OFFSET_OF(key) as 24"),
        (narrowed, "Rust has sizeof(Params::key) as 4"),
        (shortened, "Rust has sizeof(Params) as 40"),
    ];
    for (layout, complaint) in cases {
        let error = nvrtc.compile(&unit_asserting(&layout, None), 90).unwrap_err().to_string();
        assert!(error.contains(&format!("failed with \"{complaint}\"")), "{error}");
    }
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
