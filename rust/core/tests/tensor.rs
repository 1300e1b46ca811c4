//! The crate as a Rust program uses it.

use ndrs::{DType, Device, Error, Index, Op, Order, Result, Slice, Tensor, dlpack};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

fn matrix() -> Result<Tensor> {
    Tensor::arange(0, 6, 1, DType::I32)?.reshape(&[2, 3])
}

#[test]
fn strides_and_contiguity() -> Result<()> {
    let rows = Tensor::zeros(&[2, 3, 4], DType::F16)?;
    let columns = Tensor::full_in(&[2, 3, 4], 0, DType::F16, Order::ColumnMajor, Device::Cpu)?;
    assert_eq!(rows.strides(), [24, 8, 2]);
    assert_eq!(columns.strides(), [2, 4, 12]);
    assert!(rows.is_contiguous());
    assert!(!columns.is_contiguous());
    assert!(columns.t().is_contiguous());
    assert!(columns.index(&[(0..0).into()])?.is_contiguous());
    Ok(())
}

#[test]
fn views_share_memory() -> Result<()> {
    let x = matrix()?;
    let view = x.index(&[Index::Ellipsis, Slice { start: None, stop: None, step: -2 }.into()])?;
    assert_eq!(view.to_vec::<i32>()?, [2, 0, 5, 3]);
    view.update(Op::Multiply, 10)?;
    assert_eq!(x.to_vec::<i32>()?, [0, 1, 20, 30, 4, 50]);
    Ok(())
}

#[test]
fn operators_and_fusion() -> Result<()> {
    let x = matrix()?;
    let chain = || ((&x * 2)? + (0.5 - &x)?)?.sum(0);
    assert_eq!(chain()?.to_vec::<f64>()?, [4.0, 6.0, 8.0]);
    assert_eq!(ndrs::fuse(chain)?.to_vec::<f64>()?, [4.0, 6.0, 8.0]);
    assert_eq!(ndrs::explain(chain)?.len(), 1);
    Ok(())
}

#[test]
fn bad_input_is_an_error() -> Result<()> {
    let x = matrix()?;
    assert!(matches!(&x + x.t(), Err(Error::Value(_))));
    assert!(matches!(x.sum(2), Err(Error::Axis { .. })));
    assert!(matches!(x.index(&[2.into()]), Err(Error::Index(_))));
    assert!(matches!(x.to_vec::<f32>(), Err(Error::Type(_))));
    assert!(matches!(Tensor::zeros(&[1 << 55], DType::U8), Err(Error::Memory(_))));
    assert!(Tensor::from_vec(vec![1u8], &[2]).is_err());
    assert!(x.index(&[(..).into(), (1..).into()])?.as_cpu_slice().is_err());
    Ok(())
}

#[test]
fn a_guard_turns_conflicts_on_its_own_thread_into_errors() -> Result<()> {
    let x = matrix()?;
    let top = x.index(&[0.into()])?;
    let bottom = x.index(&[1.into()])?;
    let reading = top.as_cpu_slice()?;
    assert!(x.sum(..).is_ok());
    assert!(bottom.assign(7).is_ok());
    assert!(matches!(x.assign(0), Err(Error::Buffer(_))));
    assert!(top.as_cpu_slice_mut().is_err());
    drop(reading);
    let writing = top.as_cpu_slice_mut()?;
    assert!(x.sum(..).is_err());
    assert!(x.as_cpu_slice().is_err());
    drop(writing);
    assert_eq!(x.to_vec::<i32>()?, [0, 1, 2, 7, 7, 7]);
    Ok(())
}

#[test]
fn a_guard_holds_off_other_threads_even_through_another_import() -> Result<()> {
    let x = Tensor::zeros(&[4], DType::U8)?;
    // SAFETY: the export is ours, and only ndrs touches the memory.
    let alias = unsafe { dlpack::import(dlpack::export(&x, Device::Cpu, true, None)?) }?;
    let read = AtomicBool::new(false);
    let mut guard = x.as_cpu_slice_mut()?;
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| alias.to_vec::<u8>().inspect(|_| read.store(true, SeqCst)));
        std::thread::sleep(Duration::from_millis(50));
        assert!(!read.load(SeqCst));
        guard.fill(9);
        drop(guard);
        assert_eq!(reader.join().unwrap()?, [9; 4]);
        Ok(())
    })
}

#[test]
fn round_trips_through_dlpack_form_no_chain() -> Result<()> {
    let first = Tensor::arange(0, 100_002, 1, DType::I32)?;
    let mut rest = first.clone();
    for _ in 0..100_000 {
        let managed = dlpack::export(&rest.index(&[(1..).into()])?, Device::Cpu, true, None)?;
        // SAFETY: the export is ours, and only ndrs touches the memory.
        rest = unsafe { dlpack::import(managed) }?;
    }
    first.update(Op::Add, 1)?;
    drop(first);
    assert_eq!(rest.to_vec::<i32>()?, [100_001, 100_002]);
    Ok(())
}

#[test]
fn crossed_guards_do_not_deadlock() -> Result<()> {
    let pair = [Tensor::zeros(&[4], DType::U8)?, Tensor::zeros(&[4], DType::U8)?];
    let barrier = std::sync::Barrier::new(2);
    let cross = |own: usize| {
        let _held = pair[own].as_cpu_slice_mut().unwrap();
        barrier.wait();
        let refused = pair[1 - own].as_cpu_slice().is_err();
        barrier.wait();
        refused
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(|| cross(0));
        assert!(cross(1));
        assert!(other.join().unwrap());
    });
    Ok(())
}

#[test]
fn slices_by_macro() -> Result<()> {
    use ndrs::{s, tensor};
    let x = tensor![0, 1, 2, 3, 4];
    let start = 1usize;
    let values = |index: &[ndrs::Index]| x.index(index)?.to_vec::<i32>();
    assert_eq!(values(s![start..;2])?, [1, 3]);
    assert_eq!(values(s![4..1;-1])?, [4, 3, 2]);
    assert_eq!(values(s![3..=0;-1])?, [3, 2, 1, 0]);
    assert_eq!(values(s![4..=1;-1])?, [4, 3, 2, 1]);
    assert_eq!(values(s![-1..=-2;-1])?, [4, 3]);
    assert_eq!(values(s![-1..=-1;-1])?, [4]);
    assert_eq!(values(s![&tensor![4, 0]])?, [4, 0]);
    assert!(values(s![..;0]).is_err() && values(s![5]).is_err());
    Ok(())
}

#[test]
fn typed_slices_are_checked() -> Result<()> {
    fn shared<T: Send + Sync>(value: T) -> T {
        value
    }
    let bytes = shared(Tensor::full(&[9], 2, DType::U8)?);
    assert!(bytes.as_slice::<i8>().is_err());
    assert!(bytes.view(DType::Bool)?.as_slice::<bool>().is_err());
    assert!(bytes.index(ndrs::s![1..])?.view(DType::U32)?.as_slice::<u32>().is_err());
    assert_eq!(*matrix()?.as_slice::<i32>()?, [0, 1, 2, 3, 4, 5]);
    let transposed = matrix()?.t();
    let refusal = transposed.as_slice::<i32>().err().expect("a transpose is not a slice");
    assert!(refusal.to_string().contains("not row-major"), "{refusal}");
    assert_eq!(*bytes.index(ndrs::s![..2])?.view(DType::U16)?.as_slice::<u16>()?, [0x202]);
    Ok(())
}
