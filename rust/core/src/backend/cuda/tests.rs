//! Compiles kernels with NVRTC, which needs no GPU. `make test` installs it and sets `CUDA_PATH`.

use super::cache::compile_in;
use super::execute::Launch;
use super::nvrtc::{Nvrtc, Unit};
use super::params::{self, StructLayout};
use super::stage::{Bound, Form};
use super::{source, static_kernels};
use crate::dtype::DType;
use crate::layout::AxisSet;
use crate::plan::{Class, Loop, Operand, Plan};
use crate::program::{Cast, Expr, Fold, Op, Program, Reduce, Value};
use crate::runtime::{Isa, pool};
use std::collections::HashSet;

/// A shape, an input's strides in elements, and its skew in bytes.
type Case = ([usize; 2], [isize; 2], usize);

const CASES: [Case; 8] = [
    ([64, 256], [256, 1], 0),
    ([64, 256], [0, 1], 0),
    ([64, 256], [512, 1], 0),
    ([640, 3], [4, 1], 0),
    ([64, 256], [1, 64], 0),
    ([64, 256], [1024, -3], 0),
    ([64, 256], [256, 1], 1),
    ([1 << 24, 256], [512, 1], 0),
];

fn plan(&(shape, strides, skew): &Case, input: DType, outputs: &[DType], reduced: AxisSet) -> Plan {
    let operand = |dtype: DType, strides: [isize; 2], skew| Operand {
        address: (1 << 40) + skew,
        strides: strides.iter().map(|stride| stride * dtype.itemsize() as isize).collect(),
        dtype,
    };
    let dense = [if reduced.has(1) { 1 } else { shape[1] as isize }, 1];
    let dense = [0, 1].map(|axis| if reduced.has(axis) { 0 } else { dense[axis] });
    let outputs = outputs.iter().map(|&dtype| operand(dtype, dense, 0));
    Plan::new(
        &shape,
        reduced,
        [operand(input, strides, skew)].into_iter().chain(outputs).collect(),
        Some(usize::from(reduced.0 == 0)),
    )
}

/// A program with every op and cast that takes `dtype`, whose results all go into one output.
fn everything(dtype: DType) -> (Program, Value) {
    let mut program = Program::default();
    let (x, one) = (program.push(dtype, Expr::Input(0)), program.constant(1, dtype));
    let mut results = vec![program.push(
        DType::of(crate::Kind::Unsigned, dtype.itemsize()).unwrap_or(dtype),
        Expr::Cast(Cast::Bits, x),
    )];
    for &to in DType::ALL.iter().filter(|&&to| dtype.check_cast("astype", to).is_ok()) {
        results.extend([program.cast(x, to), program.cast_saturating(x, to, false)]);
    }
    let flag = program.cast(x, DType::Bool);
    for &op in Op::ALL.iter().filter(|op| op.supports(dtype)) {
        results.push(program.apply(op, &[flag, one, x][3 - op.arity()..]));
    }
    let results: Vec<Value> =
        results.into_iter().map(|value| program.cast(value, DType::F64)).collect();
    let sum = results.into_iter().reduce(|sum, value| program.apply(Op::Add, &[sum, value]));
    let result = program.cast(sum.unwrap(), dtype);
    (program, result)
}

/// The kernels for a dtype in a layout: a map, and each fold along some axes, alone and by rows.
fn units(dtype: DType, case: &Case, axes: &[u64]) -> Vec<Unit> {
    let (program, value) = everything(dtype);
    let map = Loop {
        plan: plan(case, dtype, &[dtype], AxisSet(0)),
        program: &program,
        inputs: 1,
        stores: [value][..].into(),
        reduce: None,
    };
    let form = Form::of_map(&map.plan, 1);
    let mut launches = vec![Launch::map(form, Bound::of_loop(&map, form))];
    let (mut widen, mut finish) = (Program::default(), Program::default());
    let (x, total) =
        (widen.push(dtype, Expr::Input(0)), finish.push(dtype.widened(), Expr::Input(0)));
    let value = widen.cast(x, dtype.widened());
    finish.cast(total, dtype);
    let folds =
        Fold::ALL.iter().filter(|fold| fold.kernels(dtype.widened(), Isa::BASELINE).is_some());
    let reduces: Vec<Reduce> = folds
        .map(|&fold| Reduce { fold, value, axes: AxisSet(2), finish: finish.clone() })
        .collect();
    let along = |axes: u64, reduce| Loop {
        plan: plan(case, dtype, &[dtype], AxisSet(axes)),
        program: &widen,
        inputs: 1,
        stores: [][..].into(),
        reduce: Some(reduce),
    };
    launches.extend(axes.iter().map(|&axes| Launch::reduce(&along(axes, &reduces[0]), 0).0));
    launches.push(Launch::rows(&reduces.iter().map(|reduce| along(2, reduce)).collect::<Vec<_>>()));
    launches.iter().map(|launch| source::unit(&launch.spec)).collect()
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
    let Some(nvrtc) = nvrtc() else { return };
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

fn nvrtc() -> Option<&'static Nvrtc> {
    match Nvrtc::get() {
        Err(error) if std::env::var_os("CUDA_PATH").is_none() => {
            eprintln!("skipped: {error}");
            None
        }
        found => Some(found.unwrap()),
    }
}

fn compile_all(jobs: &[(Unit, u32)]) {
    let Some(nvrtc) = nvrtc() else { return };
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
        let plan = plan(case, DType::F32, &[DType::F32], AxisSet(0));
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
    let sample = DType::ALL.iter().enumerate().flat_map(|(at, &dtype)| {
        units(dtype, &CASES[at % CASES.len()], &[at as u64 % 3 + 1])
            .into_iter()
            .map(move |unit| (unit, ARCHS[at % 2]))
    });
    compile_all(&sample.collect::<Vec<_>>());
}

#[test]
#[ignore = "takes minutes; run it with `make cuda-compile`"]
fn every_combination_compiles() {
    let mut jobs = vec![];
    for (at, &dtype) in DType::ALL.iter().enumerate() {
        for (n, case) in CASES.iter().enumerate() {
            jobs.extend(
                units(dtype, case, &[1, 2, 3]).into_iter().map(|unit| (unit, ARCHS[(at + n) % 2])),
            );
        }
    }
    compile_all(&jobs);
}

#[test]
fn the_disk_cache_survives_races_damage_and_a_folder_that_cannot_be_made() {
    let Some(nvrtc) = nvrtc() else { return };
    let (folder, unit) = (
        tempfile::tempdir().unwrap(),
        Unit::own("__global__ void go(int* x) { *x = 1; }".into(), "go"),
    );
    let (right, cached) =
        (nvrtc.compile(&unit, 90).unwrap(), || compile_in(Some(folder.path()), &unit, 90).unwrap());
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| assert_eq!(cached(), right))))
    });
    let files: Vec<_> =
        folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    let [file] = &files[..] else { panic!("expected one entry, not {files:?}") };
    let (whole, written) =
        (std::fs::read(file).unwrap(), file.metadata().unwrap().modified().unwrap());
    assert_eq!(cached(), right);
    assert_eq!(file.metadata().unwrap().modified().unwrap(), written);
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&whole[..0], &whole[..whole.len() - 1], &flipped] {
        std::fs::write(file, damaged).unwrap();
        assert_eq!(cached(), right);
        assert_eq!(std::fs::read(file).unwrap(), whole);
    }
    assert_eq!(compile_in(Some(&file.join("below a file")), &unit, 90).unwrap(), right);
    assert_ne!(compile_in(Some(folder.path()), &unit, 75).unwrap(), right);
}
