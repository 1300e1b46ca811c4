//! Finds the pixels, channels and rows of images among a plan's axes, and cuts them into tiles.

use crate::layout::{Dims, byte_bounds};
use crate::plan::{Operand, Plan};
use crate::storage::pointer;
use ndrs_kernels::normalise::{Channels, GROUP, MAX_CHANNELS, Rows, SourceLayout, TargetLayout};

/// Pixels further apart than those of RGBA float32 are better copied together first.
const MAX_PIXEL_STRIDE: usize = 16;
/// The most bytes that a tile spans in the image or in a plane of the output. A kernel that reads it
/// once for each channel then finds it in the L1 cache.
const TILE_BYTES: usize = 24 << 10;

/// Which axis of a plan is which. The output is dense along the pixels or the channels.
pub(super) struct Geometry<'a> {
    shape: &'a [usize],
    image: &'a Operand,
    output: &'a Operand,
    pixel_axis: usize,
    pub channel_axis: Option<usize>,
    row_axis: Option<usize>,
    /// The rest, outermost first.
    outer_axes: Dims,
    /// The most pixels in a tile: a whole number of groups.
    tile_pixels: usize,
    /// The tiles along a row.
    segments: usize,
    rows_per_tile: usize,
}

impl<'a> Geometry<'a> {
    /// The geometry of a plan whose last operand is its output, if the inputs but `image` vary only
    /// by channel.
    pub fn new(plan: &'a Plan, image: usize) -> Option<Geometry<'a>> {
        let (output, inputs) = plan.operands.split_last()?;
        let shape = &plan.shape[..];
        let axes = || (0..shape.len()).filter(|&axis| shape[axis] > 1);
        let with_output_stride =
            |stride: usize| axes().find(|&axis| output.strides[axis] == stride as isize);
        let image_stride = |axis: usize| inputs[image].strides[axis].unsigned_abs();
        let has_constants = |axis: usize| {
            (0..inputs.len()).any(|input| input != image && inputs[input].strides[axis] != 0)
        };

        let width = output.dtype.itemsize();
        let dense_axis = with_output_stride(width)?;
        let (pixel_axis, channel_axis) = if shape[dense_axis] <= MAX_CHANNELS {
            (with_output_stride(width * shape[dense_axis])?, Some(dense_axis))
        } else {
            let few = || axes().filter(|&axis| shape[axis] <= MAX_CHANNELS);
            let interleaved = || few().find(|&axis| image_stride(axis) < image_stride(dense_axis));
            (dense_axis, few().find(|&axis| has_constants(axis)).or_else(interleaved))
        };
        if shape[pixel_axis] < GROUP
            || image_stride(pixel_axis) > MAX_PIXEL_STRIDE
            || axes().any(|axis| has_constants(axis) && Some(axis) != channel_axis)
        {
            return None;
        }

        let mut outer_axes: Dims =
            axes().filter(|&axis| axis != pixel_axis && Some(axis) != channel_axis).collect();
        let row_axis = outer_axes.pop();
        let pixel_bytes = image_stride(pixel_axis).max(output.strides[pixel_axis].unsigned_abs());
        let tile_pixels = TILE_BYTES / pixel_bytes / GROUP * GROUP;
        Some(Geometry {
            shape,
            image: &inputs[image],
            output,
            pixel_axis,
            channel_axis,
            row_axis,
            outer_axes,
            tile_pixels,
            segments: shape[pixel_axis].div_ceil(tile_pixels),
            rows_per_tile: (tile_pixels / shape[pixel_axis]).max(1),
        })
    }

    fn extent(&self, axis: Option<usize>) -> usize {
        axis.map_or(1, |axis| self.shape[axis])
    }

    pub fn channels(&self) -> usize {
        self.extent(self.channel_axis)
    }

    /// Whether the image is read in dense rows that each have one set of constants. The register
    /// machine runs that as well as any kernel can.
    pub fn is_plain(&self) -> bool {
        self.image.strides[self.pixel_axis] == self.image.dtype.itemsize() as isize
            && self.target_layout().channels != Channels::Interleaved
    }

    /// Whether the output has a byte between the image's lowest and highest. The kernel reads the
    /// gaps between elements, and reads an element after it has written the ones beside it.
    pub fn output_overlaps_image(&self) -> bool {
        let [image, output] = [self.image, self.output].map(|operand| {
            let bytes = byte_bounds(self.shape, &operand.strides, operand.dtype.itemsize());
            let bytes = bytes.expect("the operands lie in memory (L2)");
            operand.address.wrapping_add_signed(bytes.start)..operand.address + bytes.end as usize
        });
        image.start < output.end && output.start < image.end
    }

    pub fn source_layout(&self) -> SourceLayout {
        SourceLayout {
            elem: self.image.dtype.elem(),
            pixel_stride: self.image.strides[self.pixel_axis],
            channel_stride: stride(self.image, self.channel_axis),
        }
    }

    pub fn target_layout(&self) -> TargetLayout {
        let is_planar =
            self.output.strides[self.pixel_axis] == self.output.dtype.itemsize() as isize;
        let planar = Channels::Planar { plane_stride: stride(self.output, self.channel_axis) };
        TargetLayout {
            elem: self.output.dtype.elem(),
            channels: if is_planar { planar } else { Channels::Interleaved },
            streams: false,
        }
    }

    fn row_bands(&self) -> usize {
        self.extent(self.row_axis).div_ceil(self.rows_per_tile)
    }

    pub fn tiles(&self) -> usize {
        let images: usize = self.outer_axes.iter().map(|&axis| self.shape[axis]).product();
        images * self.row_bands() * self.segments
    }

    /// The rows of a tile, which shares no pixel with another.
    pub fn tile(&self, mut position: usize) -> Rows {
        let mut next_digit = |base: usize| {
            let digit = position % base;
            position /= base;
            digit
        };
        let mut corner = Dims::from_elem(0, self.shape.len());

        let segment = next_digit(self.segments);
        corner[self.pixel_axis] = self.segment_start(segment);
        let pixels = self.segment_start(segment + 1) - corner[self.pixel_axis];

        let first_row = next_digit(self.row_bands()) * self.rows_per_tile;
        if let Some(axis) = self.row_axis {
            corner[axis] = first_row;
        }
        for &axis in self.outer_axes.iter().rev() {
            corner[axis] = next_digit(self.shape[axis]);
        }
        Rows {
            source: pointer(self.image.at(&corner)),
            source_stride: stride(self.image, self.row_axis),
            target: pointer(self.output.at(&corner)),
            target_stride: stride(self.output, self.row_axis),
            count: self.rows_per_tile.min(self.extent(self.row_axis) - first_row),
            pixels,
        }
    }

    /// The first pixel of a segment of a row. The last one starts early if it would lack a group.
    fn segment_start(&self, segment: usize) -> usize {
        let pixels = self.shape[self.pixel_axis];
        if segment == self.segments {
            pixels
        } else {
            (segment * self.tile_pixels).min(pixels - GROUP)
        }
    }
}

fn stride(operand: &Operand, axis: Option<usize>) -> isize {
    axis.map_or(0, |axis| operand.strides[axis])
}
