//! Checks layouts against the list of their elements' offsets.

use super::*;
use crate::error::Error;
use crate::testing::{Rng, indices};

const CASES: u64 = 2000;

/// The offset of each element in row-major order, from the definition of strides.
fn model_offsets(offset: isize, shape: &[usize], strides: &[isize]) -> Vec<isize> {
    let offset_at = |index: Vec<usize>| {
        let steps = index.iter().zip(strides).map(|(&position, stride)| position as isize * stride);
        offset + steps.sum::<isize>()
    };
    indices(shape).into_iter().map(offset_at).collect()
}

fn offsets(layout: &Layout) -> Vec<usize> {
    let all = model_offsets(layout.offset as isize, &layout.shape, &layout.strides);
    all.into_iter().map(|offset| offset as usize).collect()
}

fn are_consecutive(offsets: &[usize], itemsize: usize) -> bool {
    offsets.windows(2).all(|pair| pair[1] == pair[0] + itemsize)
}

fn random_shape(rng: &mut Rng) -> Dims {
    (0..rng.below(6)).map(|_| rng.pick(&[1, 1, 2, 2, 2, 3, 3, 4, 0])).collect()
}

/// A dense layout that may be permuted, and in which some strides may then be anything.
fn random_layout(rng: &mut Rng, itemsize: usize) -> Layout {
    let mut layout = Layout::dense(&random_shape(rng), itemsize, Order::RowMajor);
    if rng.one_in(2) {
        layout = layout.select(rng.permutation(layout.shape.len()).into_iter());
    }
    for stride in &mut layout.strides {
        if rng.one_in(4) {
            let any = rng.below(41) as isize - 20;
            *stride = rng.pick(&[0, -*stride, 2 * *stride, any]);
        }
    }
    layout.offset = 1 << 20;
    layout
}

fn for_random_layouts(mut check: impl FnMut(&mut Rng, &Layout, usize)) {
    for seed in 0..CASES {
        let mut rng = Rng::new(seed);
        let itemsize = rng.pick(&[1, 2, 4]);
        let layout = random_layout(&mut rng, itemsize);
        check(&mut rng, &layout, itemsize);
    }
}

#[test]
fn offsets_and_spans_follow_the_strides() {
    for_random_layouts(|_, layout, itemsize| {
        let want = offsets(layout);
        assert_eq!(layout.offsets().collect::<Vec<_>>(), want, "{layout:?}");
        for (position, &offset) in want.iter().enumerate() {
            assert_eq!(layout.offset_of(position), offset, "{layout:?}");
        }
        let span = match (want.iter().min(), want.iter().max()) {
            (Some(&lowest), Some(&highest)) => lowest..highest + itemsize,
            _ => layout.offset..layout.offset,
        };
        assert_eq!(layout.span(itemsize), span, "{layout:?}");
    });
}

#[test]
fn dense_and_compact_mean_that_elements_are_consecutive() {
    for_random_layouts(|_, layout, itemsize| {
        let row_major = are_consecutive(&offsets(layout), itemsize);
        assert_eq!(layout.is_dense(itemsize, Order::RowMajor), row_major, "{layout:?}");

        let transposed = layout.select((0..layout.shape.len()).rev());
        assert_eq!(transposed.is_dense(itemsize, Order::ColumnMajor), row_major, "{layout:?}");

        let mut sorted = offsets(layout);
        sorted.sort_unstable();
        let starts_lowest = sorted.first().is_none_or(|&lowest| lowest == layout.offset);
        let compact = starts_lowest && are_consecutive(&sorted, itemsize);
        assert_eq!(layout.is_compact(itemsize), compact, "{layout:?}");
    });
}

#[test]
fn self_overlap_means_that_a_byte_is_used_twice() {
    for_random_layouts(|_, layout, itemsize| {
        let bytes = offsets(layout).into_iter().flat_map(|offset| offset..offset + itemsize);
        let distinct = bytes.collect::<std::collections::HashSet<_>>().len();
        let overlaps = distinct < layout.size() * itemsize;
        assert_eq!(layout.overlaps_itself(itemsize), overlaps, "{layout:?}");
    });
}

#[test]
fn collapsing_keeps_the_elements_and_leaves_nothing_to_merge() {
    for_random_layouts(|_, layout, _| {
        let collapsed = layout.collapsed();
        assert_eq!(offsets(&collapsed), offsets(layout), "{layout:?}");
        assert!(!collapsed.shape.contains(&1), "{layout:?}");
        if layout.size() > 0 {
            for inner in 1..collapsed.shape.len() {
                let inner_bytes = collapsed.strides[inner] * collapsed.shape[inner] as isize;
                assert_ne!(collapsed.strides[inner - 1], inner_bytes, "{layout:?}");
            }
        }
    });
}

#[test]
fn reshaping_succeeds_exactly_when_some_strides_give_the_same_elements() {
    for_random_layouts(|rng, layout, itemsize| {
        if layout.size() == 0 {
            return;
        }
        let mut shape = Vec::new();
        let mut remaining = layout.size();
        while remaining > 1 {
            let divisors: Vec<_> =
                (1..=remaining).filter(|&n| remaining.is_multiple_of(n)).collect();
            let extent = rng.pick(&divisors);
            shape.push(extent);
            remaining /= extent;
        }
        // The only candidate for a stride is the distance to the second element along its axis.
        let want = offsets(layout);
        let steps = Layout::dense(&shape, 1, Order::RowMajor).strides;
        let distance = |&step: &isize| match want.get(step as usize) {
            Some(&second) => second as isize - want[0] as isize,
            None => 0,
        };
        let strides = steps.iter().map(distance).collect();
        let candidate = Layout { offset: layout.offset, shape: shape[..].into(), strides };
        let possible = (offsets(&candidate) == want).then_some(want);

        let reshaped = layout.reshaped(&shape, itemsize);
        assert_eq!(reshaped.as_ref().map(offsets), possible, "{layout:?} to {shape:?}");
    });
}

#[test]
fn a_checked_layout_is_accepted_exactly_when_it_lies_in_its_storage() {
    for_random_layouts(|rng, layout, itemsize| {
        let Layout { shape, strides, .. } = layout;
        let span = layout.span(itemsize);
        // The storage fits the layout to within a byte at each end.
        let offset = (layout.offset - span.start + rng.below(3)) as isize - 1;
        let bytes = span.len() + rng.below(2);
        let is_inside = |&start: &isize| start >= 0 && start as usize + itemsize <= bytes;
        let fits = model_offsets(offset, shape, strides).iter().all(is_inside);
        let checked = Layout::checked("test", offset, shape, strides, itemsize, bytes);
        assert_eq!(checked.is_ok(), fits, "{layout:?} at {offset} in {bytes}");
    });
}

#[test]
fn sizes_that_overflow_are_refused() {
    assert_eq!(checked_bytes("test", &[isize::MAX as usize], 1).unwrap(), isize::MAX as usize);
    assert!(checked_bytes("test", &[isize::MAX as usize], 2).is_err());
    assert!(checked_bytes("test", &[0, usize::MAX, 2], 1).is_err());
    assert!(checked_bytes("test", &[1; MAX_RANK], 1).is_ok());
    assert!(checked_bytes("test", &[1; MAX_RANK + 1], 1).is_err());
    assert_eq!(byte_bounds(&[3], &[isize::MAX], 1), None);
    assert_eq!(byte_bounds(&[2, 2], &[isize::MAX - 1, isize::MIN], 1), None);
    assert!(Layout::checked("test", isize::MAX, &[2], &[1], 1, usize::MAX).is_err());
}

#[test]
fn broadcasting_repeats_the_axes_of_length_one() {
    for_random_layouts(|rng, layout, _| {
        let other = random_shape(rng);
        let rank = other.len().max(layout.shape.len());
        let padded = |shape: &[usize]| [&vec![1; rank - shape.len()], shape].concat();
        let own = padded(&layout.shape);
        let merge = |(&a, b): (&usize, usize)| match (a, b) {
            (1, extent) | (extent, 1) => Some(extent),
            _ => (a == b).then_some(a),
        };
        let want: Option<Dims> = own.iter().zip(padded(&other)).map(merge).collect();

        let mut shape = layout.shape.clone();
        let widened = broadcast_with("test", &mut shape, &other).ok().map(|()| shape);
        assert_eq!(widened, want, "{layout:?} with {other:?}");
        let fits_other = want.as_ref() == Some(&other);
        assert_eq!(layout.broadcast_to("test", &other).is_ok(), fits_other);

        let Some(shape) = want else { return };
        let originals = offsets(layout);
        let stretched = offsets(&layout.broadcast_to("test", &shape).unwrap());
        for (index, offset) in indices(&shape).into_iter().zip(stretched) {
            let mut position = 0;
            for (along, extent) in index.into_iter().zip(&own) {
                position = position * extent + along % extent;
            }
            assert_eq!(offset, originals[position], "{layout:?} to {shape:?}");
        }
    });
}

#[test]
fn axes_count_from_either_end_and_may_not_repeat() {
    assert_eq!(AxisSet::new("test", Some(&[-1, 0]), 3).unwrap(), AxisSet(0b101));
    assert_eq!(AxisSet::new("test", None, MAX_RANK).unwrap(), AxisSet(u64::MAX));
    assert!(matches!(AxisSet::new("test", Some(&[2, -1]), 3), Err(Error::Value(_))));
    for axis in [3, -4, isize::MIN, isize::MAX] {
        assert!(matches!(resolve_axis("test", axis, 3), Err(Error::Axis { .. })));
    }
}
