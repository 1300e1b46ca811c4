"""`image.Compose` against torchvision on Pillow images."""

import io
import pickle

import ndrs
import numpy as np
import pytest
import torch
from ndrs import image
from PIL import Image
from scipy import stats
from torchvision import transforms

from .support import pick, same
from .test_image_read import KINDS, encode, in_pillow

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
MODE = transforms.InterpolationMode
FILTERS = [MODE.NEAREST, MODE.BOX, MODE.BILINEAR, MODE.HAMMING, MODE.BICUBIC, MODE.LANCZOS]
BORDERS = ["constant", "edge", "reflect", "symmetric"]


def random_step(rng):
    """The name and the arguments of a step that makes no random choice."""

    def side():
        return int(rng.integers(8, 90))

    def margin():
        return int(rng.integers(0, 6))

    def fill():
        return pick(rng, [0, 114, (255, 0, 30)])

    match int(rng.integers(7)):
        case 0:
            return "Resize", ((side(), side()), pick(rng, FILTERS))
        case 1 | 2:
            short = side()
            return "Resize", (short, pick(rng, FILTERS), pick(rng, [None, short + 9]))
        case 3 | 4:
            return "CenterCrop", (pick(rng, [side(), (side(), side())]),)
        case 5:
            padding = pick(rng, [margin(), (margin(), margin()), [margin() for _ in range(4)]])
            return "Pad", (padding, fill(), pick(rng, BORDERS))
    return "RandomHorizontalFlip", (pick(rng, [0, 1]),)


@pytest.mark.parametrize("backend", ndrs.available_isas(), indirect=True)
def test_random_steps_give_torchvisions_bits(backend, rng):
    for _ in range(250):
        exif = Image.Exif()
        exif[0x0112] = int(rng.integers(1, 9))
        kind = pick(rng, ["jpeg", "jpeg 4:2:2", "jpeg grey", "png with alpha"])
        data = encode(rng, kind, int(rng.integers(20, 150)), int(rng.integers(20, 150)), exif=exif)
        steps = [random_step(rng) for _ in range(rng.integers(0, 5))]
        dtype = pick(rng, ["float32", "float16", "bfloat16"])

        theirs = [getattr(transforms, name)(*arguments) for name, arguments in steps]
        theirs += [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
        want = transforms.Compose(theirs)(Image.fromarray(in_pillow(data)))
        ours = [getattr(image, name)(*arguments) for name, arguments in steps]
        got = image.Compose([*ours, image.Normalize(MEAN, STD)], dtype)(data)
        same(got, ndrs.from_dlpack(want.to(getattr(torch, dtype))), steps)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "jpeg" in kind])
def test_a_jpeg_that_is_decoded_only_to_its_crop_gives_the_same_pixels(kind, rng):
    for seed in range(60):
        data = encode(rng, kind, int(rng.integers(20, 200)), int(rng.integers(20, 60)))
        options = {"interpolation": pick(rng, FILTERS), "antialias": pick(rng, [True, False])}
        size = int(rng.integers(4, 90))
        steps = pick(
            rng,
            [
                [image.RandomResizedCrop(size, **options)],
                [image.Resize(size, **options), image.RandomCrop(3)],
                [image.RandomCrop(17)],
            ],
        )
        want = image.Compose(steps, seed=seed)(in_pillow(data))
        same(image.Compose(steps, seed=seed)(data), want, steps)


def test_a_jpeg_that_is_cut_off_below_the_crop_is_an_error(rng):
    data = encode(rng, "jpeg", 400, 40)
    with pytest.raises(ValueError, match="image 0: the file is cut off"):
        image.Compose([image.CenterCrop(8)])(data[:-200])


def test_a_jpeg_that_ends_early_within_the_crop_is_an_error(rng):
    data = encode(rng, "jpeg", 400, 40)
    with pytest.raises(ValueError, match="image 0: "):
        image.Compose([image.CenterCrop(300)])(data[: len(data) // 2] + data[-2:])


@pytest.mark.parametrize("threads", [1, 3])
def test_a_batch_from_every_kind_of_source(threads, tmp_path, rng):
    ndrs.set_num_threads(threads)
    data = encode(rng, "png", 60, 80)
    path = tmp_path / "photo.png"
    path.write_bytes(data)
    pixels = in_pillow(data)
    picture = Image.open(path)
    sources = [path, str(path), data, io.BytesIO(data), picture, picture.convert("RGBA"), pixels]
    sources += [ndrs.asarray(pixels), torch.from_numpy(pixels.copy()), in_pillow(data, "RGBA")]
    want = np.asarray(picture.resize((30, 20), Image.Resampling.BILINEAR))
    prepare = image.Compose([image.Resize((20, 30))], layout="NHWC")
    same(prepare(sources), np.stack([want] * len(sources)))
    same(prepare(np.stack([pixels] * 2)), np.stack([want] * 2))
    same(prepare(pixels[..., 1]), want[..., [1, 1, 1]])
    same(ndrs.fuse(lambda x: prepare([x + 0, x]) + 0)(ndrs.asarray(pixels)), np.stack([want] * 2))
    assert prepare([]).shape == (0, 20, 30, 3)


def test_a_result_shares_no_memory_with_its_source():
    pixels = ndrs.zeros((4, 4, 3), "uint8")
    assert not ndrs.may_share_memory(image.Compose([], layout="NHWC")(pixels), pixels)


def coordinates(height, width):
    """An image whose first two channels are each pixel's row and column."""
    rows, columns = np.indices((height, width), np.uint8)
    return np.stack([rows, columns, rows], axis=-1)


@pytest.mark.parametrize("shape", [(90, 120), (12, 200)])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomCrop", [10]),
        ("RandomCrop", [(16, 30), 1, True, 0, "edge"]),
        ("RandomResizedCrop", [16, (0.08, 1.0), (3 / 4, 4 / 3), MODE.NEAREST]),
        ("RandomResizedCrop", [16, (0.5, 0.9), (0.5, 3.0), MODE.NEAREST]),
        ("RandomHorizontalFlip", [0.3]),
    ],
)
def test_random_choices_have_torchvisions_distributions(name, arguments, shape):
    count = 1500
    pixels = coordinates(*shape)
    torch.manual_seed(0)
    step = getattr(transforms, name)(*arguments)
    theirs = np.stack([step(Image.fromarray(pixels)) for _ in range(count)])
    compose = image.Compose([getattr(image, name)(*arguments)], layout="NHWC", seed=0)
    ours = compose([pixels] * count).numpy()

    def corners_and_sizes(batch):
        first = batch[:, 0, 0, :2].astype(int)
        sizes = batch[:, -1, -1, :2] - first
        return [*first.T, *sizes.T, sizes[:, 0] * sizes[:, 1], sizes[:, 0] - sizes[:, 1]]

    for got, want in zip(corners_and_sizes(ours), corners_and_sizes(theirs), strict=True):
        assert stats.ks_2samp(got, want, method="asymp").pvalue > 1e-4


def test_seeds_and_pickles():
    pixels = coordinates(100, 100)

    def crops(seed):
        return image.Compose([image.RandomCrop(4), image.Normalize(0, 1)], ndrs.float16, seed=seed)

    one_by_one = crops(1)
    same(crops(1)([pixels] * 3), ndrs.stack([one_by_one(pixels) for _ in range(3)]))
    same(pickle.loads(pickle.dumps(one_by_one))([pixels] * 3), one_by_one([pixels] * 3))
    batches = [crops(seed)([pixels] * 3).tobytes() for seed in [1, 2, None, None]]
    assert len(set(batches)) == 4


class Crops(torch.utils.data.Dataset):
    def __init__(self, seed):
        self.compose = image.Compose([image.RandomCrop(1)], seed=seed)

    def __len__(self):
        return 4

    def __getitem__(self, _):
        return self.compose([coordinates(200, 200)] * 3).tobytes()


@pytest.mark.parametrize("seed", [None, 0])
def test_data_loader_workers_do_not_repeat_each_other(seed):
    loader = torch.utils.data.DataLoader(Crops(seed), batch_size=None, num_workers=2)
    assert len({*loader, *loader}) == 8


@pytest.mark.parametrize("shape", [(108, 192), (50, 17), (1, 900), (64, 64)])
def test_letterbox(shape, rng):
    pixels = rng.integers(0, 256, (*shape, 3), dtype=np.uint8)
    letterbox = image.Letterbox(64, fill=(1, 2, 3))
    left, top, scale_x, scale_y = letterbox.placement(*shape)
    size = (round(shape[1] * scale_x), round(shape[0] * scale_y))
    assert max(size) == 64 and (left, top) == tuple((64 - side) // 2 for side in size)
    want = Image.new("RGB", (64, 64), (1, 2, 3))
    want.paste(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR), (left, top))
    same(image.Compose([letterbox], layout="NHWC")(pixels), np.asarray(want))


def test_explain_shows_one_pass(rng):
    ndrs.set_num_threads(2)
    prepare = image.Compose([image.Resize(32), image.CenterCrop(24), image.Normalize(MEAN, STD)])
    [only] = ndrs.explain(prepare, [encode(rng, "jpeg")] * 5)
    assert only.ops == ["decode", "resize", "center_crop", "normalize", "float32"]
    assert (only.shape, only.threads, only.bytes_written) == (
        (5, 3, 24, 24),
        2,
        5 * 3 * 24 * 24 * 4,
    )


def test_an_error_names_the_first_bad_source(tmp_path, rng):
    good = encode(rng, "jpeg")
    (tmp_path / "cut.jpg").write_bytes(good[:-200])
    prepare = image.Compose([image.RandomCrop(30)])
    with pytest.raises(ValueError, match="cut.jpg: the file is cut off"):
        prepare([good] * 9 + [tmp_path / "cut.jpg", b""] + [good] * 9)
    with pytest.raises(ValueError, match=r"image 1: random_crop: the image is \(9, 9\)"):
        prepare([good, encode(rng, "png", 9, 9)])
    with pytest.raises(TypeError, match="image 0: expected uint8"):
        prepare(np.zeros((40, 40, 3)))
    with pytest.raises(ValueError, match=r"1, 3 or 4 channels, not \(3, 40, 40\)"):
        prepare(np.zeros((3, 40, 40), np.uint8))
    with pytest.raises(ValueError, match="end with a step that gives one size"):
        image.Compose([image.Resize(20)])([good, encode(rng, "png", 30, 30)])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([image.Resize(0)], "cannot be zero"),
        ([image.CenterCrop((3, 0))], "cannot be zero"),
        ([image.CenterCrop((1, 2, 3))], "one number or 2"),
        ([image.Resize(9, "cubic")], "bilinear, bicubic"),
        ([image.Resize(9, max_size=9)], "must exceed 9"),
        ([image.Resize((9, 9), max_size=20)], "short side"),
        ([image.Pad(-1)], "cannot be negative"),
        ([image.Pad(1, fill=256)], "0 to 255"),
        ([image.RandomHorizontalFlip(2)], "from 0 to 1"),
        ([image.RandomResizedCrop(9, scale=(1, 0.5))], "least, greatest"),
        ([image.Normalize(0, 0)], "must not be zero"),
        ([image.Normalize(0, 1), image.Resize(9)], "Normalize last"),
        ([transforms.ToTensor()], "steps of ndrs.image"),
    ],
)
def test_bad_steps_are_refused_at_once(steps, message):
    with pytest.raises((ValueError, TypeError), match=message):
        image.Compose(steps)
