"""`image.read` against Pillow, on files as cameras and the web make them, whole and damaged."""

import io
import struct
import zlib

import ndrs
import numpy as np
import pytest
from ndrs import image
from PIL import Image, ImageOps

from .support import pick, same

MODES = ["RGB", "RGBA", "L"]
ORIENTATION = 0x0112
# A name, Pillow's format, the mode that is saved, and the options.
KINDS = {
    "jpeg": ("JPEG", "RGB", {}),
    "jpeg 4:4:4": ("JPEG", "RGB", {"subsampling": 0, "quality": 95}),
    "jpeg 4:2:2": ("JPEG", "RGB", {"subsampling": 1}),
    "jpeg progressive": ("JPEG", "RGB", {"progressive": True}),
    "jpeg with restarts": ("JPEG", "RGB", {"restart_marker_blocks": 3, "optimize": True}),
    "jpeg stored as RGB": ("JPEG", "RGB", {"keep_rgb": True}),
    "jpeg grey": ("JPEG", "L", {}),
    "jpeg CMYK": ("JPEG", "CMYK", {}),
    "png": ("PNG", "RGB", {}),
    "png with alpha": ("PNG", "RGBA", {}),
    "png grey": ("PNG", "L", {}),
    "png grey with alpha": ("PNG", "LA", {}),
    "png of one bit": ("PNG", "1", {}),
    "png palette": ("PNG", "P", {}),
    "png palette with a clear colour": ("PNG", "P", {"transparency": 3}),
    "webp lossless": ("WEBP", "RGBA", {"lossless": True, "exact": True}),
    "webp": ("WEBP", "RGB", {}),
    "webp with alpha": ("WEBP", "RGBA", {}),
    "bmp": ("BMP", "RGB", {}),
    "bmp palette": ("BMP", "P", {}),
    "gif": ("GIF", "P", {}),
}


def picture(rng, height, width, mode):
    """Smooth colours with some noise, as in a photo."""
    coarse = Image.fromarray(rng.integers(0, 256, (5, 5, 4), dtype=np.uint8), "CMYK")
    smooth = np.asarray(coarse.resize((width, height)))
    pixels = (smooth + rng.normal(0, 12, smooth.shape)).clip(0, 255).astype(np.uint8)
    if mode in ["RGBA", "LA"]:
        return Image.fromarray(pixels).convert(mode)
    if mode == "CMYK":
        return Image.frombytes("CMYK", (width, height), pixels.tobytes())
    return Image.fromarray(pixels[..., :3].copy()).convert(mode)


def encode(rng, kind, height=37, width=53, **more):
    format, mode, options = KINDS[kind]
    file = io.BytesIO()
    picture(rng, height, width, mode).save(file, format, **options, **more)
    return file.getvalue()


def in_pillow(data, mode="RGB"):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    return np.atleast_3d(upright.convert(mode))


def png_chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png_of(width, height, depth, colour_type, rows, palette=None):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = [png_chunk(b"IHDR", header), png_chunk(b"IDAT", pixels), png_chunk(b"IEND", b"")]
    if palette:
        chunks.insert(1, png_chunk(b"PLTE", palette))
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


@pytest.mark.parametrize("kind", KINDS)
def test_pixels_are_pillows(kind, rng):
    for _ in range(12):
        height, width = (int(rng.integers(1, pick(rng, [5, 20, 100]))) for _ in range(2))
        data = encode(rng, kind, height, width)
        for mode in MODES:
            same(image.read(data, mode), in_pillow(data, mode), (height, width, mode))


@pytest.mark.heavy
@pytest.mark.parametrize("inks", ["RGB", "CMYK"])
@pytest.mark.parametrize("subsampling", ["444", "422", "420", "440", "411"])
def test_jpegs_that_pillow_cannot_write(inks, subsampling, rng):
    """libjpeg-turbo stores CMYK as YCCK, and has two more subsamplings."""
    import simplejpeg

    for _ in range(12):
        height, width = (int(rng.integers(1, pick(rng, [5, 20, 100]))) for _ in range(2))
        pixels = np.asarray(picture(rng, height, width, inks))
        data = simplejpeg.encode_jpeg(pixels, colorspace=inks, colorsubsampling=subsampling)
        same(image.read(data), in_pillow(data), (height, width))


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp lossless"])
@pytest.mark.parametrize("orientation", range(10))
def test_the_exif_orientation_is_applied(kind, orientation, rng):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    data = encode(rng, kind, exif=exif)
    same(image.read(data), in_pillow(data))


@pytest.mark.parametrize(("colour_type", "channels"), [(0, 1), (2, 3), (6, 4)])
def test_16_bits_are_scaled(colour_type, channels, rng):
    samples = rng.integers(0, 2**16, (30, 40, channels)).astype(">u2")
    data = png_of(40, 30, 16, colour_type, [row.tobytes() for row in samples])
    mode = {1: "L", 3: "RGB", 4: "RGBA"}[channels]
    same(image.read(data, mode), np.rint(samples / 257).astype(np.uint8))


def test_an_animation_gives_its_first_frame(rng):
    frames = [picture(rng, 20, 30, "RGB") for _ in range(3)]
    for format, options in [("GIF", {}), ("PNG", {}), ("WEBP", {"lossless": True})]:
        file = io.BytesIO()
        frames[0].save(file, format, save_all=True, append_images=frames[1:], **options)
        same(image.read(file.getvalue()), in_pillow(file.getvalue()), format)


def test_untidy_jpegs(rng):
    data = encode(rng, "jpeg")
    tables = data.index(b"\xff\xdb")
    with_stray_bytes = data[:tables] + b"stray bytes" + data[tables:]
    with_a_video_after = data + rng.bytes(5000)
    for untidy in [with_stray_bytes, with_a_video_after, data + data]:
        same(image.read(untidy), in_pillow(data))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("given_mode", [*MODES, "P", "CMYK"])
def test_pixels_in_memory_are_converted_as_pillow_does(given_mode, mode, rng):
    given = picture(rng, 9, 14, given_mode)
    want = np.atleast_3d(given.convert(mode))
    same(image.read(given, mode), want)
    if given_mode in MODES:
        same(image.read(np.asarray(given), mode), want)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("kind", ["jpeg", "png with alpha", "webp", "bmp", "gif"])
def test_load_reads_an_image(kind, mmap, tmp_path, rng):
    data = encode(rng, kind)
    (tmp_path / "photo").write_bytes(data)
    same(ndrs.load(tmp_path / "photo", mmap=mmap), in_pillow(data))
    (tmp_path / "photo").write_bytes(data[: len(data) // 2])
    with pytest.raises(ValueError, match="photo: the file is cut off"):
        ndrs.load(tmp_path / "photo", mmap=mmap)


def test_sources(tmp_path, rng):
    data = encode(rng, "png")
    path = tmp_path / "really a png é.jpg"
    path.write_bytes(data)
    with path.open("rb") as file:
        for source in [path, str(path), bytearray(data), memoryview(data), io.BytesIO(data), file]:
            same(image.read(source), in_pillow(data))
    with pytest.raises(FileNotFoundError, match="absent.jpg"):
        image.read(tmp_path / "absent.jpg")
    with pytest.raises(TypeError, match="expected uint8 pixels"):
        image.read(5)
    with pytest.raises(TypeError, match="opened with 'rb'"):
        image.read(io.StringIO("text"))
    with pytest.raises(ValueError, match="'RGB', 'RGBA' or 'L'"):
        image.read(data, "BGR")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the file is empty"),
        (b"<!DOCTYPE html><title>404</title>", "not a JPEG, PNG, WebP, BMP or GIF"),
        (png_of(20_000, 20_000, 8, 0, [b""]), "20000 × 20000, past the limit"),
        (png_of(1, 1, 8, 3, [b"\0"], palette=b"1234"), "its palette ends within a colour"),
    ],
    ids=["empty", "a web page", "huge", "a partial palette"],
)
def test_an_error_names_the_file_and_the_cause(data, cause, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(data)
    with pytest.raises(ValueError, match=f"photo.jpg: .*{cause}"):
        image.read(tmp_path / "photo.jpg")


def test_a_huge_jpeg_is_refused_from_its_header(rng):
    data = encode(rng, "jpeg")
    size = data.index(b"\xff\xc0") + 5
    with pytest.raises(ValueError, match="past the limit"):
        image.read(data[:size] + struct.pack(">HH", 60_000, 60_000) + data[size + 4 :])


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_off_file_never_gives_a_partial_image(kind, rng):
    data = encode(rng, kind)
    whole = image.read(data)
    ends = {*rng.integers(1, len(data), 60).tolist(), *range(len(data) - 20, len(data))}
    for end in ends:
        try:
            got = image.read(data[:end])
        except ValueError:
            continue
        # Only what follows the pixels was lost.
        same(got, whole, f"{end} of {len(data)} bytes")
    with pytest.raises(ValueError, match="cut off"):
        image.read(data[: len(data) * 3 // 4])


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_is_an_image_or_a_value_error(kind, rng):
    data = encode(rng, kind, 17, 19)
    for _ in range(100):
        damaged = bytearray(data)
        for _ in range(rng.integers(1, 4)):
            damaged[rng.integers(len(data))] = rng.integers(256)
        try:
            assert image.read(damaged).shape[2] == 3
        except ValueError as error:
            assert str(error).startswith("read: the bytes: ")
