//! Thirty lines that a user of ndarray or candle would write, and the edges of what they use.
//!
//! A line that is spelt differently here, beyond a `?` or the element's type, has a comment with the
//! original.

use ndrs::{DType, Error, Op, Result, Tensor, formula, keepdims, s, tensor};

fn matrix() -> Tensor {
    tensor![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]
}

fn floats(tensor: Tensor) -> Result<Vec<f32>> {
    tensor.into_vec()
}

#[test]
fn five_lines_that_create() -> Result<()> {
    let x = matrix();
    assert_eq!(Tensor::from_slice(&[1u8, 2, 3, 4], &[2, 2])?.get::<u8>(&[1, 0])?, 3);
    assert_eq!((1..4).collect::<Tensor>().to_vec::<i32>()?, [1, 2, 3]);
    assert_eq!(floats(x.zeros_like()?)?, [0.0; 6]);
    assert_eq!(x.t().ones_like()?.shape(), [3, 2]);
    // Tensor::zeros((2, 3), DType::F32, &Device::Cpu)
    assert_eq!(floats(Tensor::zeros(&[2, 3], DType::F32)?)?, [0.0; 6]);
    Ok(())
}

#[test]
fn seven_lines_that_rearrange() -> Result<()> {
    let x = matrix();
    let y = x.t();
    assert_eq!(x.reshape(y.shape())?.shape(), [3, 2]);
    assert_eq!(x.reshape((1, x.size()))?.shape(), [1, 6]);
    assert_eq!(floats(x.t().contiguous()?)?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    assert_eq!(ndrs::concat(&[&x, &x], 0)?.shape(), [4, 3]);
    assert_eq!(Tensor::stack(&[&x, &x], 1)?.shape(), [2, 2, 3]);
    // x.slice(s![.., 1..])
    assert_eq!(floats(x.index(s![.., 1..])?)?, [2.0, 3.0, 5.0, 6.0]);
    // x.unsqueeze(0)
    assert_eq!(x.expand_dims(&[0])?.shape(), [1, 2, 3]);
    Ok(())
}

#[test]
fn eleven_lines_that_compute() -> Result<()> {
    let x = matrix();
    let a = tensor![1.0f32, 2.0];
    let b = tensor![3.0f32, 5.0];
    assert_eq!(floats(((&a + &b) * &b)?)?, [12.0, 35.0]);
    assert_eq!(floats((&a - (&b * 2.0))?)?, [-5.0, -8.0]);
    assert_eq!(floats((1.0 - &a)?)?, [0.0, -1.0]);
    assert_eq!(floats((-&a * &b)?)?, [-3.0, -10.0]);
    assert_eq!(floats(x.matmul(&x.t())?)?, [14.0, 32.0, 32.0, 77.0]);
    assert_eq!(floats(x.sum(1)?)?, [6.0, 15.0]);
    assert_eq!(x.argmax(1)?.to_vec::<i64>()?, [2, 2]);
    assert_eq!(floats(a.map(|v: f32| v * v)?)?, [1.0, 4.0]);
    // (&b - 1.0) / 2.0
    assert_eq!(floats(formula!((b - 1.0) / 2.0)?)?, [1.0, 2.0]);
    // x.mean_keepdim(1)
    assert_eq!(x.mean(keepdims(1))?.shape(), [2, 1]);
    // a += 1.0
    a.update(Op::Add, 1.0)?;
    assert_eq!(floats(a)?, [2.0, 3.0]);
    Ok(())
}

#[test]
fn seven_lines_that_read() -> Result<()> {
    let x = matrix();
    assert_eq!(x.sum(..)?.to_scalar::<f32>()?, 21.0);
    assert_eq!(x.iter::<f32>()?.filter(|&v| v > 2.5).count(), 4);
    assert_eq!(x.as_slice::<f32>()?[4], 5.0);
    assert_eq!(x.t().to_vec::<f32>()?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    assert_eq!(format!("{:.2}", (&x / 3)?.max(1)?), "Tensor([1.00, 2.00], dtype=float32)");
    // x[[1, 2]]
    assert_eq!(x.get::<f32>(&[1, 2])?, 6.0);
    assert_eq!(x.into_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    Ok(())
}

#[test]
fn the_other_rows_of_the_porting_table() -> Result<()> {
    let x = matrix();
    let y = x.copy()?;
    assert_eq!(x.astype(DType::F64)?.get::<f64>(&[0, 1])?, 2.0);
    assert_eq!(x.ravel()?.shape(), [6]);
    assert_eq!(x.swap_axes(-1, -2)?.strides(), x.permute(&[1, 0])?.strides());
    assert_eq!(floats(x.index(s![.., 2..0;-1])?)?, [3.0, 2.0, 6.0, 5.0]);
    assert!(x.equal(&y)?.all(..)?.to_scalar::<bool>()?);
    x.assign_at(s![0, ..], 0.0)?;
    assert_eq!(floats(x)?, [0.0, 0.0, 0.0, 4.0, 5.0, 6.0]);
    assert_eq!(y.get::<f32>(&[0, 0])?, 1.0);
    Ok(())
}

#[test]
fn the_porting_table_has_only_code_that_this_file_runs() {
    let page = include_str!("../../../docs/rust.md");
    let (_, table) = page.split_once("| ndarray | candle | ndrs |").unwrap();
    let rows: Vec<_> = table.lines().skip(2).take_while(|line| line.starts_with('|')).collect();
    assert!(rows.len() > 30);
    for row in rows {
        let (_, last_cell) = row.rsplit_once(" | ").unwrap();
        for code in last_cell.split('`').skip(1).step_by(2) {
            assert!(include_str!("idioms.rs").contains(&code.replace("\\|", "|")), "{code}");
        }
    }
}

#[test]
fn reshape_takes_every_kind_of_list() -> Result<()> {
    let x = matrix();
    let rows = x.shape()[0];
    let signed: Vec<isize> = [3, -1].into();
    let unsigned: Vec<usize> = [6, 1].into();
    assert_eq!(x.reshape(&[-1, 2])?.shape(), [3, 2]);
    assert_eq!(x.reshape(&[3, rows])?.shape(), [3, 2]);
    assert_eq!(x.reshape((rows, -1, 1))?.shape(), [2, 3, 1]);
    assert_eq!(x.reshape(&signed)?.shape(), [3, 2]);
    assert_eq!(x.reshape_no_copy(&unsigned)?.shape(), [6, 1]);
    assert_eq!(x.reshape(&[1, 1, 1, 1, 1, 1, 1, 1, 6])?.ndim(), 9);
    assert_eq!(tensor![7].reshape(&[])?.ndim(), 0);
    // Cast to `isize`, this length would be −1.
    assert!(x.reshape((usize::MAX, 3)).is_err());
    Ok(())
}

#[test]
fn a_chain_gives_its_first_error() {
    let x = matrix();
    let short = tensor![1.0f32, 2.0];
    for result in [(&x + &short) * &x, &x * (&x + &short), formula!(2 * (x + short) - x.t() * x)] {
        let message = result.unwrap_err().to_string();
        assert_eq!(message, "add: shapes (2, 3) and (2,) do not broadcast");
    }
}

#[test]
fn a_formula_has_the_precedence_of_rust() -> Result<()> {
    let x = tensor![2.0f32, 8.0];
    let values = [2.0f32, 8.0];
    let scale = &3.0f32;
    let want = values.map(|x| 1.0 - x - -2.0 * -x / (x + 2.0) % 0.75 - -(x * *scale));
    assert_eq!(floats(formula!(1.0 - x - -2.0 * -x / (x + 2.0) % 0.75 - -(x * *scale))?)?, want);
    // Numbers that meet each other first do not widen the dtype.
    assert_eq!(floats(formula!(-1.0 / 4 * &x + (1 / 2))?)?, [0.0, -1.5]);
    assert_eq!(floats(formula!(x / x.size() as f64 + x.max(..)?)?)?, [9.0, 12.0]);
    assert_eq!(formula!(-1 % 3)?.to_scalar::<i64>()?, 2);

    let large = Tensor::ones(&[512, 512], DType::F32)?;
    assert_eq!(ndrs::explain(|| formula!((large - 1.0) / 2.0 + large * 3))?.len(), 1);
    // Numbers that meet take a tiny pass of their own, and do not split the tensor's.
    assert_eq!(ndrs::explain(|| formula!((large - 1.0) / (1.0 + 1.0) + large * 3))?.len(), 2);
    Ok(())
}

#[test]
fn into_vec_copies_only_what_it_must() -> Result<()> {
    let values = vec![1, 2, 3, 4];
    let address = values.as_ptr();
    let square = Tensor::from_vec(values, &[4])?.reshape((2, 2))?;
    let shared = square.clone().into_vec::<i32>()?;
    assert_ne!(shared.as_ptr(), address);
    square.assign_at(s![0, 0], 9)?;
    assert_eq!(shared, [1, 2, 3, 4]);
    let owned = square.into_vec::<i32>()?;
    assert_eq!(owned.as_ptr(), address);
    assert_eq!(owned, [9, 2, 3, 4]);

    let part = tensor![1, 2, 3].index(s![..2])?;
    assert_eq!(part.into_vec::<i32>()?, [1, 2]);
    let transposed = tensor![[1, 2], [3, 4]].t();
    assert_eq!(transposed.into_vec::<i32>()?, [1, 3, 2, 4]);
    let retyped = tensor![-1i8].view(DType::U8)?;
    assert_eq!(retyped.into_vec::<u8>()?, [255]);
    let flags = tensor![false, false];
    flags.view(DType::U8)?.assign(2)?;
    assert_eq!(u8::from(flags.into_vec::<bool>()?[0]), 1);
    Ok(())
}

#[test]
fn a_wrong_type_or_size_is_an_error() {
    let x = matrix();
    assert!(matches!(x.to_scalar::<f32>(), Err(Error::Value(_))));
    assert!(matches!(tensor![1].to_scalar::<f32>(), Err(Error::Type(_))));
    assert!(matches!(x.iter::<f64>(), Err(Error::Type(_))));
    assert!(matches!(x.map(|v: i32| v), Err(Error::Type(_))));
    assert!(matches!(x.into_vec::<u32>(), Err(Error::Type(_))));
    assert!(matches!(Tensor::from_slice(&[1, 2, 3], &[2]), Err(Error::Value(_))));
    assert!(matches!(tensor![1u8].full_like(256), Err(Error::Overflow(_))));
    let vast = tensor![1u8].broadcast_to(&[1 << 62]).unwrap();
    assert!(matches!(vast.map(|v: u8| v), Err(Error::Memory(_))));
}

/// Views of every layout, whose elements are aligned.
fn views() -> Result<Vec<Tensor>> {
    let cube = Tensor::arange(0, 24, 1, DType::I32)?.reshape((2, 3, 4))?;
    Ok(vec![
        cube.permute(&[2, 0, 1])?,
        cube.index(s![..;-1, 1.., ..;-2])?,
        cube.index(s![.., 2..1, ..;-1])?,
        cube.index(s![1, 2, 3])?,
        cube.index(s![.., None, 1, 1..2])?.broadcast_to(&[3, 2, 2, 5])?,
        cube.as_strided(&[3, 3], &[4, 4], 8)?,
        cube.as_strided(&[1, 2], &[3, -4], 8)?,
        cube,
    ])
}

fn misaligned() -> Result<Tensor> {
    Tensor::arange(0, 9, 1, DType::U8)?.index(s![1..])?.view(DType::I32)
}

#[test]
fn iter_and_map_follow_any_strides() -> Result<()> {
    for view in views()?.into_iter().chain([misaligned()?]) {
        let want = view.copy()?.to_vec::<i32>()?;
        assert_eq!(view.iter::<i32>()?.len(), want.len());
        assert_eq!(view.iter::<i32>()?.collect::<Vec<_>>(), want);
        let mapped = view.map(|v: i32| f64::from(v))?;
        assert_eq!(mapped.shape(), view.shape());
        assert_eq!(mapped.to_vec::<f64>()?, view.astype(DType::F64)?.to_vec::<f64>()?);
    }
    Ok(())
}

#[test]
fn what_is_being_visited_can_be_read_but_not_written() -> Result<()> {
    let x = matrix();
    let elements = x.iter::<f32>()?;
    assert!(matches!(x.assign(0), Err(Error::Buffer(_))));
    assert_eq!(x.sum(..)?.to_scalar::<f32>()?, elements.sum::<f32>());
    for view in [x.clone(), x.t()] {
        let refused = view.map(|_: f32| x.assign(0).is_err())?;
        assert_eq!(refused.to_vec::<bool>()?, [true; 6]);
    }
    x.assign(0)
}

#[test]
fn a_precision_applies_to_floats_only() {
    let x = tensor![[0.125f64, -10.0], [f64::NAN, 2.999]];
    let want = "Tensor([[  0.1, -10.0],\n        [nan  ,   3.0]], dtype=float64)";
    assert_eq!(format!("{x:.1}"), want);
    assert_eq!(format!("{:.0}", tensor![1.75f32]), "Tensor([2], dtype=float32)");
    assert_eq!(format!("{:.3}", tensor![1, 20]), "Tensor([ 1, 20], dtype=int32)");
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_borrows_any_strides() -> Result<()> {
    use ndarray::{Ix1, Ix2, IxDyn};

    for view in views()? {
        let array = view.as_array::<i32, IxDyn>()?;
        assert_eq!(array.shape(), view.shape());
        assert_eq!(array.iter().copied().collect::<Vec<_>>(), view.to_vec::<i32>()?);
    }

    let x = matrix();
    let array = x.as_array::<f32, Ix2>()?;
    assert_eq!(array.as_ptr(), x.as_slice::<f32>()?.as_ptr());
    assert_eq!(array.dot(&array.t()), ndarray::array![[14.0, 32.0], [32.0, 77.0]]);
    assert!(matches!(x.assign(0), Err(Error::Buffer(_))));
    drop(array);
    x.assign(0)?;

    assert!(matches!(x.as_array::<f32, Ix1>(), Err(Error::Value(_))));
    assert!(matches!(x.as_array::<f64, Ix2>(), Err(Error::Type(_))));
    assert!(matches!(misaligned()?.as_array::<i32, Ix1>(), Err(Error::Value(_))));
    assert!(matches!(x.as_strided(&[2], &[6], 0)?.as_array::<f32, Ix1>(), Err(Error::Value(_))));
    let flags = tensor![1u8, 2, 0].view(DType::Bool)?;
    assert!(matches!(flags.as_array::<bool, Ix1>(), Err(Error::Value(_))));
    assert_eq!(flags.index(s![..;2])?.as_array::<bool, Ix1>()?.to_vec(), [true, false]);
    Ok(())
}
