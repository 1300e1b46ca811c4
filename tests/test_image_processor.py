"""`image.Processor` against transformers' Pillow backend."""

import json
import pickle

import ndrs
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from ndrs import image
from PIL import Image

from .support import same
from .test_image_read import encode, in_pillow

SHAPES = [(37, 53), (120, 31), (64, 64), (300, 401), (19, 170)]
CONFIGS = [
    ("ViT", {}),
    ("ViT", {"size": 48, "resample": 1, "do_normalize": False}),
    ("ConvNext", {}),
    ("ConvNext", {"size": 50, "crop_pct": 0.9, "resample": 5}),
    ("Bit", {"size": {"shortest_edge": 40}, "crop_size": {"height": 33, "width": 47}}),
    ("Bit", {"do_resize": False, "crop_size": 45, "image_mean": 0.3}),
    ("CLIP", {}),
    ("CLIP", {"size": 37, "crop_size": 34, "resample": 4}),
    ("CLIP", {"size": [21, 22], "do_center_crop": None, "do_pad": None, "pad_size": None}),
    ("Siglip", {}),
    ("Siglip", {"size": {"height": 30, "width": 90}, "resample": 0}),
    ("Detr", {}),
    ("Detr", {"size": 64, "max_size": 101}),
    ("Detr", {"size": {"shortest_edge": 31, "longest_edge": 77}}),
]


def write_config(folder, config):
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    return folder


def pictures(files):
    return [Image.fromarray(in_pillow(file)) for file in files]


@pytest.mark.parametrize(("family", "settings"), CONFIGS)
def test_values_are_those_of_transformers(family, settings, tmp_path, rng):
    write_config(tmp_path, {"image_processor_type": f"{family}ImageProcessor", **settings})
    theirs = getattr(transformers, f"{family}ImageProcessorPil").from_pretrained(tmp_path)
    files = [encode(rng, "jpeg", *shape) for shape in SHAPES]
    every_byte = np.resize(np.arange(256, dtype=np.uint8), (45, 45, 3))
    want = theirs([*pictures(files), Image.fromarray(every_byte)], return_tensors="np")

    def check(processor):
        got = processor([*files, every_byte])
        assert got.keys() == want.keys()
        for name in got:
            same(got[name], want[name], name)

    check(image.Processor.from_pretrained(tmp_path))
    theirs.save_pretrained(tmp_path / "saved")
    check(pickle.loads(pickle.dumps(image.Processor.from_pretrained(tmp_path / "saved"))))


@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "facebook/detr-resnet-50"])
def test_published_configs(name, rng):
    folder = snapshot_download(name, allow_patterns=["config.json", "preprocessor_config.json"])
    file = encode(rng, "jpeg", 375, 500)
    theirs = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    want = theirs(pictures([file]), return_tensors="np")
    got = image.Processor.from_pretrained(folder)(file, return_tensors="np")
    for key in want:
        same(ndrs.asarray(got[key]), want[key], key)


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "facebook/dinov2-small"])
def test_a_model_gives_the_same_outputs(name, rng):
    folder = snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])
    model = transformers.AutoModel.from_pretrained(folder).eval()
    files = [encode(rng, "jpeg", 375, 500), encode(rng, "png", 301, 257)]
    theirs = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    with torch.inference_mode():
        want = model(**theirs(pictures(files), return_tensors="pt")).last_hidden_state
        got = model(**image.Processor.from_pretrained(folder)(files, "pt")).last_hidden_state
    assert torch.equal(got, want)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"image_processor_type": "LlavaNextImageProcessor"}, 'class "LlavaNextImageProcessor"'),
        ({"image_processor_type": None}, 'model type "swin"'),
        ({"do_flip_channel_order": True}, "setting do_flip_channel_order"),
        ({"rescale_factor": 0.5}, "rescale_factor: 0.5"),
        ({"do_rescale": False}, "do_rescale: false"),
        ({"do_pad": True}, "do_pad: true"),
        ({"resample": 9}, "resample: 9"),
        ({"size": {"max_height": 9, "max_width": 9}}, "size: .*max_height"),
        ({"image_mean": [1, 2]}, r"image_mean: \[1,2\]"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(settings, message, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "swin"}')
    write_config(tmp_path, {"image_processor_type": "ViTImageProcessor", **settings})
    with pytest.raises(ValueError, match=f"preprocessor_config.json: .*{message}"):
        image.Processor.from_pretrained(tmp_path)


def test_a_config_as_windows_saves_it(tmp_path):
    text = '{\r\n  "image_processor_type": "ViTImageProcessor",\r\n  "size": 5\r\n}\r\n'
    (tmp_path / "preprocessor_config.json").write_bytes(text.encode("utf-8-sig"))
    inputs = image.Processor.from_pretrained(tmp_path)(np.zeros((9, 9, 3), np.uint8))
    same(inputs["pixel_values"], np.full((1, 3, 5, 5), -1, np.float32))
