//! The steps that change an image's geometry. Their sizes, rounding and distributions are torchvision's.

use super::draws::Draws;
use super::picture::{Border, Crop, Margins, Picture};
use crate::error::{Result, Tuple};
use ndrs_kernels::resize::{Filter, Sampling};

/// The random crops that are tried before a central one is taken.
const CROP_ATTEMPTS: usize = 10;

/// One step of a [`Compose`](super::Compose). Sizes are `[height, width]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Step {
    /// Resizes to exactly this size.
    Resize { size: [usize; 2], filter: Filter, sampling: Sampling },
    /// Resizes so that the short side is `short`, or so that the long one is `max_long` if that is smaller.
    ResizeShortSide { short: usize, max_long: Option<usize>, filter: Filter, sampling: Sampling },
    /// As `ResizeShortSide` with a limit, but rounding as transformers does for DETR.
    ResizeWithin { short: usize, long: usize, filter: Filter, sampling: Sampling },
    /// Takes the middle. A smaller image is first padded with black.
    CenterCrop([usize; 2]),
    /// The same, but a middle between two pixels goes toward the top left, as in transformers.
    CenterCropRoundingDown([usize; 2]),
    /// Takes any part of this size. A smaller image is an error, unless there is a border to pad it with.
    RandomCrop { size: [usize; 2], pad_if_needed: Option<Border> },
    /// Takes a part with a share of the area in `scale` and a width over height in `ratio`, and resizes it.
    RandomResizedCrop {
        size: [usize; 2],
        scale: [f64; 2],
        ratio: [f64; 2],
        filter: Filter,
        sampling: Sampling,
    },
    /// Mirrors the image with this probability.
    RandomHorizontalFlip(f64),
    /// Adds a border.
    Pad(Margins, Border),
    /// Resizes the whole image to fit this size, and centres it on a colour. See [`Placement`].
    Letterbox { size: [usize; 2], fill: [u8; 3], filter: Filter, sampling: Sampling },
}

/// Where a letterbox puts an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The row and the column of its top left corner.
    pub corner: [usize; 2],
    /// Its height and width there.
    pub size: [usize; 2],
}

impl Placement {
    /// The place of an image of one size in a letterbox of another. No side may be zero.
    pub fn new(image: [usize; 2], letterbox: [usize; 2]) -> Placement {
        let [down, across] = [0, 1].map(|axis| letterbox[axis] as f64 / image[axis] as f64);
        let scale = down.min(across);
        let size = [0, 1].map(|axis| round(image[axis] as f64 * scale).max(1).min(letterbox[axis]));
        Placement { corner: [0, 1].map(|axis| (letterbox[axis] - size[axis]) / 2), size }
    }
}

/// Rounds as Python does.
fn round(value: f64) -> usize {
    value.round_ties_even() as usize
}

impl Step {
    /// The name that `explain` shows.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Step::Resize { .. } | Step::ResizeShortSide { .. } | Step::ResizeWithin { .. } => {
                "resize"
            }
            Step::CenterCrop(_) | Step::CenterCropRoundingDown(_) => "center_crop",
            Step::RandomCrop { .. } => "random_crop",
            Step::RandomResizedCrop { .. } => "random_resized_crop",
            Step::RandomHorizontalFlip(_) => "random_horizontal_flip",
            Step::Pad(..) => "pad",
            Step::Letterbox { .. } => "letterbox",
        }
    }

    /// The size that it gives, if that follows from `before`, which is `None` where it varies.
    pub(super) fn size_after(&self, before: Option<[usize; 2]>) -> Option<[usize; 2]> {
        match *self {
            Step::Resize { size, .. }
            | Step::CenterCrop(size)
            | Step::CenterCropRoundingDown(size)
            | Step::RandomCrop { size, .. }
            | Step::RandomResizedCrop { size, .. }
            | Step::Letterbox { size, .. } => Some(size),
            Step::ResizeShortSide { short, max_long, .. } => {
                Some(by_short_side(before?, short, max_long))
            }
            Step::ResizeWithin { short, long, .. } => Some(within(before?, short, long)),
            Step::RandomHorizontalFlip(_) => before,
            Step::Pad(margins, _) => {
                let before = before?;
                Some([0, 1].map(|axis| {
                    margins[axis]
                        .iter()
                        .fold(before[axis], |sum, &margin| sum.saturating_add(margin))
                }))
            }
        }
    }

    /// Refuses settings that no image could go through.
    pub(super) fn check(&self) -> Result<()> {
        let name = self.name();
        let is_range = |[low, high]: [f64; 2]| 0.0 < low && low <= high && high.is_finite();
        match *self {
            Step::ResizeShortSide { short, max_long: Some(max_long), .. } if max_long <= short => {
                bail!(Value, "{name}: the limit on the long side, {max_long}, must exceed {short}")
            }
            Step::RandomResizedCrop { scale, ratio, .. }
                if !is_range([scale[0].max(f64::MIN_POSITIVE), scale[1]]) || !is_range(ratio) =>
            {
                bail!(Value, "{name}: scale and ratio must each be a positive (least, greatest)")
            }
            Step::RandomHorizontalFlip(chance) if !(0.0..=1.0).contains(&chance) => {
                bail!(Value, "{name}: the probability must be from 0 to 1, not {chance}")
            }
            _ if self.size_after(Some([1, 1])).is_some_and(|size| size.contains(&0)) => {
                bail!(Value, "{name}: a size cannot be zero")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn apply(&self, picture: Picture, draws: &mut Draws) -> Result<Picture> {
        let before = picture.size();
        match *self {
            Step::Resize { size, filter, sampling } => picture.resize(size, filter, sampling),
            Step::ResizeShortSide { short, max_long, filter, sampling } => {
                picture.resize(by_short_side(before, short, max_long), filter, sampling)
            }
            Step::ResizeWithin { short, long, filter, sampling } => {
                picture.resize(within(before, short, long), filter, sampling)
            }
            // torchvision rounds a crop's offset to even, and the padding before an image down.
            Step::CenterCrop(size) => crop_centre(picture, size, |offset| {
                if offset < 0.0 { offset.ceil() } else { offset.round_ties_even() }
            }),
            Step::CenterCropRoundingDown(size) => crop_centre(picture, size, f64::floor),
            Step::RandomCrop { size, pad_if_needed } => {
                let lacking = [0, 1].map(|axis| size[axis].saturating_sub(before[axis]));
                let picture = match pad_if_needed {
                    Some(border) => picture.pad(lacking.map(|lacking| [lacking; 2]), border)?,
                    None if lacking == [0, 0] => picture,
                    None => bail!(
                        Value,
                        "random_crop: the image is {}, too small for {}",
                        Tuple(&before),
                        Tuple(&size)
                    ),
                };
                let crop = anywhere(picture.size(), size, draws);
                Ok(picture.crop(crop))
            }
            Step::RandomResizedCrop { size, scale, ratio, filter, sampling } => picture
                .crop(of_random_shape(before, scale, ratio, draws))
                .resize(size, filter, sampling),
            Step::RandomHorizontalFlip(chance) if draws.uniform(0.0, 1.0) < chance => {
                picture.mirror()
            }
            Step::RandomHorizontalFlip(_) => Ok(picture),
            Step::Pad(margins, border) => picture.pad(margins, border),
            Step::Letterbox { size, fill, filter, sampling } => {
                let Placement { corner, size: fitted } = Placement::new(before, size);
                let margins =
                    [0, 1].map(|axis| [corner[axis], size[axis] - fitted[axis] - corner[axis]]);
                picture.resize(fitted, filter, sampling)?.pad(margins, Border::Constant(fill))
            }
        }
    }
}

/// Takes the middle of a picture. `to_whole` rounds the crop's offset, which is negative where the
/// picture is too small and is padded with black.
fn crop_centre(picture: Picture, size: [usize; 2], to_whole: fn(f64) -> f64) -> Result<Picture> {
    let mut margins = [[0; 2]; 2];
    let mut corner = [0; 2];
    for (axis, side) in picture.size().into_iter().enumerate() {
        let offset = to_whole((side as f64 - size[axis] as f64) / 2.0);
        if side >= size[axis] {
            corner[axis] = offset as usize;
        } else {
            let before = -offset as usize;
            margins[axis] = [before, (size[axis] - side).saturating_sub(before)];
        }
    }
    Ok(picture.pad(margins, Border::Constant([0; 3]))?.crop(Crop { corner, size }))
}

fn by_short_side([height, width]: [usize; 2], short: usize, max_long: Option<usize>) -> [usize; 2] {
    let scaled =
        |side: usize, by: usize, over: usize| (side as f64 * by as f64 / over as f64) as usize;
    let mut new_short = short;
    let mut new_long = scaled(short, height.max(width), height.min(width));
    if let Some(max_long) = max_long.filter(|&max_long| new_long > max_long) {
        new_short = scaled(max_long, short, new_long).max(1);
        new_long = max_long;
    }
    if width <= height { [new_long, new_short] } else { [new_short, new_long] }
}

/// The long side comes from the short one before that is rounded.
fn within([height, width]: [usize; 2], short: usize, long: usize) -> [usize; 2] {
    let old_short = height.min(width) as f64;
    let old_long = height.max(width) as f64;
    let is_too_long = old_long / old_short * short as f64 > long as f64;
    let exact_short = if is_too_long { long as f64 * old_short / old_long } else { short as f64 };
    let new_short = round(exact_short);
    if new_short == height.min(width) {
        return [height, width];
    }
    let new_long = (exact_short * old_long / old_short) as usize;
    if width < height { [new_long, new_short] } else { [new_short, new_long] }
}

/// A crop of `size`, with each place in the image equally likely.
fn anywhere(image: [usize; 2], size: [usize; 2], draws: &mut Draws) -> Crop {
    Crop { corner: [0, 1].map(|axis| draws.up_to(image[axis] - size[axis])), size }
}

/// A crop whose area is uniform in `scale`, and the logarithm of whose aspect is uniform in `ratio`.
fn of_random_shape(image: [usize; 2], scale: [f64; 2], ratio: [f64; 2], draws: &mut Draws) -> Crop {
    let [height, width] = image.map(|side| side as f64);
    for _ in 0..CROP_ATTEMPTS {
        let area = height * width * draws.uniform(scale[0], scale[1]);
        let aspect = draws.uniform(ratio[0].ln(), ratio[1].ln()).exp();
        let size = [area / aspect, area * aspect].map(|square| round(square.sqrt()));
        if (0..2).all(|axis| (1..=image[axis]).contains(&size[axis])) {
            return anywhere(image, size, draws);
        }
    }
    // The largest central crop with an allowed aspect.
    let size = [(width / ratio[0]).min(height), (height * ratio[1]).min(width)]
        .map(|side| round(side).max(1));
    Crop { corner: [0, 1].map(|axis| (image[axis] - size[axis]) / 2), size }
}
