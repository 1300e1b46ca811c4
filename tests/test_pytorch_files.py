"""The files of `torch.save`, against the tensors that were saved."""

import argparse
import collections
import json
import os
import pickle
import random
import sys
import tarfile
import warnings
import zipfile

import ndrs
import numpy as np
import pytest
import torch
from ndrs._native import _Reader

DTYPES = [
    *["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
    *["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"],
    *["complex64", "complex128"],
]


@pytest.fixture(params=["zipped", "legacy"])
def save(request, tmp_path):
    """Saves a value in each format, and returns the path."""

    def save(value, name="saved.pt", **options):
        is_zipped = request.param == "zipped"
        with warnings.catch_warnings(action="ignore"):
            torch.save(value, tmp_path / name, _use_new_zipfile_serialization=is_zipped, **options)
        return tmp_path / name

    return save


def bytes_of(tensor):
    values = tensor.detach().resolve_conj().resolve_neg()
    flat = torch.empty(values.numel(), dtype=values.dtype).copy_(values.reshape(-1))
    return flat.view(torch.uint8).numpy().tobytes()


def assert_same(got, want):
    assert (f"torch.{got.dtype.name}", got.shape) == (str(want.dtype), want.shape)
    assert got.tobytes() == bytes_of(want)


def assert_holds(path, want):
    """Checks every way of reading a path."""
    for mmap in [False, True]:
        loaded = ndrs.load(path, mmap=mmap)
        assert list(loaded) == list(want)
        reader = _Reader(path, mmap)
        for position, (name, tensor) in enumerate(want.items()):
            assert_same(loaded[name], tensor)
            assert_same(reader.read(position), tensor)
            if size := tensor.numel():
                part = reader.read(position, (size // 3, size))
                assert_same(part, tensor.reshape(-1)[size // 3 :])


def one_of_each_dtype():
    values = torch.arange(12.0).reshape(3, 4)
    tensors = {name: values.to(getattr(torch, name)) for name in DTYPES}
    tensors["complex64"] += 2j
    return tensors | {f"{name} view": tensor[1:, ::2] for name, tensor in tensors.items()}


def rezip(path, change=lambda name, data: data, compression=zipfile.ZIP_STORED):
    """Writes an archive again with another program, its members in reverse."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in reversed(members.items()):
            if (data := change(name, data)) is not None:
                archive.writestr(name, data)


def with_pickle(path, data):
    """An archive with this pickle, whose storage "0" is four floats."""
    torch.save(torch.arange(4.0), path)
    rezip(path, lambda name, old: data if name.endswith("data.pkl") else old)
    return path


def tensor_opcodes(offset, shape, strides, length=4, key="0"):
    def plain(value):
        return pickle.dumps(value, 2)[2:-1]

    storage = b"(U\x07storagectorch\nFloatStorage\n" + plain(key) + b"U\x06cuda:1" + plain(length)
    view = plain(offset) + plain(shape) + plain(strides)
    return b"ctorch._utils\n_rebuild_tensor\n(" + storage + b"tQ" + view + b"tR"


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_every_dtype_in_every_protocol(save, protocol):
    tensors = collections.OrderedDict(one_of_each_dtype())
    assert_holds(save(tensors, pickle_protocol=protocol), tensors)


def test_views_parameters_and_lazy_signs(save):
    base = torch.arange(24.0).reshape(2, 3, 4)
    number = torch.complex(base + 1, -base - 1)
    noted = torch.nn.Parameter(base + 1)
    noted.note = "text"
    tensors = {
        "base": base,
        "row": base[1, 2],
        "permuted": base.permute(2, 0, 1),
        "scalar": base[1, 1, 1],
        "empty": base[:, :0],
        "nothing": torch.empty(0, dtype=torch.int32),
        "expanded": base[0, :, :1].expand(5, 3, 7),
        "windows": base.reshape(-1).unfold(0, 5, 2),
        "conjugated": number.conj(),
        "negated": number.clone().conj().imag,
        "parameter": torch.nn.Parameter(base.mT[1]),
        "noted": noted,
        "buffer": torch.nn.Buffer(base * 2),
    }
    assert tensors["negated"].is_neg()
    path = save(tensors)
    assert_holds(path, tensors)

    before = path.read_bytes()
    for mmap in [False, True]:
        loaded = ndrs.load(path, mmap=mmap)
        assert loaded["permuted"].strides == (4, 48, 16)
        loaded["base"][1, 2, 0] = -1
        assert loaded["row"][0] == -1
        with pytest.raises(ValueError, match="overlaps itself"):
            loaded["expanded"][...] = 0
    assert path.read_bytes() == before


def test_any_part_of_any_view(save):
    rng = random.Random(0)
    storage = torch.arange(300_000, dtype=torch.int32)
    views = []
    while len(views) < 60:
        shape = [rng.randint(1, 9) for _ in range(rng.randint(1, 4))]
        strides = [rng.choice([0, 1, 2, 9, 81, 5000, 7001]) for _ in shape]
        views.append(storage.as_strided(shape, strides, rng.randrange(1000)))
    reader = _Reader(save(views))
    for position, view in enumerate(views):
        for _ in range(5):
            start, stop = sorted(rng.sample(range(view.numel() + 1), 2))
            assert_same(reader.read(position, (start, stop)), view.reshape(-1)[start:stop])


def test_a_lone_tensor_and_a_lone_storage(save):
    tensor = torch.arange(6).reshape(2, 3).T
    assert_same(ndrs.load(save(tensor)), tensor)
    assert ndrs.load(save(tensor.untyped_storage())).tobytes() == bytes_of(tensor.T)
    assert ndrs.load(save({"epoch": 3})) == {}


class Settings(dict):
    pass


class Trap:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_training_checkpoint_gives_its_tensors_and_runs_nothing(save, tmp_path, protocol):
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.rand(4, 2)).sum().backward()
    optimizer.step()
    circular = argparse.Namespace(rate=0.1, seed=2**70, random=np.random.RandomState(0))
    circular.parent = circular
    score = torch.tensor(0.25)
    checkpoint = {
        "epoch": 3,
        "state_dict": model.state_dict(),
        "optimizer_states": [optimizer.state_dict()],
        "callbacks": {"Best{'mode': 'min'}": Settings(score=score), Trap: {"wait": 0}},
        "history": collections.defaultdict(list, {"é": [None, (1.5, score)]}),
        "hyper_parameters": [circular, {1, 2}, b"\xff", np.float64(1), torch.float16],
        "trap": Trap(tmp_path / "ran"),
    }
    want = {f"state_dict.{name}": tensor for name, tensor in model.state_dict().items()}
    for number, state in optimizer.state_dict()["state"].items():
        want |= {f"optimizer_states.0.state.{number}.{name}": t for name, t in state.items()}
    want |= {"callbacks.Best{'mode': 'min'}.score": score, "history.é.1.1": score}
    assert_holds(save(checkpoint, "last.ckpt", pickle_protocol=protocol), want)
    assert not (tmp_path / "ran").exists()


class Scaled(torch.Tensor):
    pass


def with_scales():
    weight = torch.nn.Parameter(torch.ones(2))
    weight.scales = torch.ones(1)
    return weight


UNSUPPORTED = {
    "sparse tensor": lambda: torch.eye(2).to_sparse(),
    "quantised tensor": lambda: torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint32),
    "meta tensor": lambda: torch.ones(2, device="meta"),
    "nested tensor": lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]),
    "torch.complex32": lambda: torch.ones(2, dtype=torch.complex32),
    "torch.nn.modules.linear.Linear": lambda: torch.nn.Linear(2, 2),
    f"{__name__}.Scaled": lambda: torch.ones(2).as_subclass(Scaled),
    "argparse.Namespace": lambda: argparse.Namespace(inner={"mean": torch.ones(2)}),
    "tensor with tensors as attributes": with_scales,
    "dict whose keys are not text or integers": lambda: {torch.ones(1): 1},
    "numpy.ndarray": lambda: np.ones(3),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", UNSUPPORTED)
def test_what_ndrs_cannot_represent_is_named(save, tmp_path, kind):
    value = UNSUPPORTED[kind]()
    with pytest.raises(ValueError, match=f"pickled {kind},"):
        ndrs.load(save(value))

    path = save({"odd": value, "plain": torch.ones(2)})
    loaded = ndrs.load(path)
    assert loaded["plain"].tolist() == [1, 1]
    with pytest.raises(ValueError, match=f"'odd' cannot be read: it is a {kind},"):
        loaded["odd"]
    target = tmp_path / "out.safetensors"
    for name in [target, tmp_path / "out.npz"]:
        with pytest.raises(TypeError, match=kind):
            ndrs.save(name, loaded)
    if kind != "numpy.ndarray":
        with pytest.raises(ndrs.ConvertError, match=f"odd is a {kind},"):
            ndrs.convert(path, target, include="plain")
    assert not target.exists()
    report = ndrs.convert(path, target, exclude=[] if kind == "numpy.ndarray" else "odd")
    assert report.tensors == ["plain"]
    assert report.notes == ["Left out, since ndrs does not read them: odd."]


def test_a_float8_that_only_numpy_has(save):
    tensor = torch.arange(6.0).reshape(2, 3).to(torch.float8_e4m3fnuz)
    loaded = ndrs.load(save({"row": tensor[1], "transposed": tensor.T}))
    assert loaded["row"].dtype.name == "float8_e4m3fnuz"
    assert loaded["row"].astype(np.float32).tolist() == [3, 4, 5]
    with pytest.raises(ValueError, match="strided torch.float8_e4m3fnuz"):
        loaded["transposed"]


def test_other_files_of_pytorch_are_named(tmp_path):
    path = tmp_path / "a.pt"
    torch.save({}, path)
    with zipfile.ZipFile(path, "a") as archive:
        # This is the member by which `torch.load` knows TorchScript.
        archive.writestr("a/constants.pkl", pickle.dumps(()))
    with pytest.raises(ValueError, match="TorchScript"):
        ndrs.load(path)
    path.write_bytes(pickle.dumps({"a": torch.ones(1)}))
    with pytest.raises(ValueError, match="plain pickle"):
        ndrs.load(path)
    torch.save({"a": torch.ones(1)}, path, pickle_protocol=0)
    with pytest.raises(ValueError, match="protocol 0"):
        ndrs.load(path)
    with tarfile.open(path, "w") as archive:
        archive.addfile(tarfile.TarInfo("sys_info"))
    with pytest.raises(ValueError, match="tar archive"):
        ndrs.load(path)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_big_endian_archive_that_was_zipped_again(tmp_path, compression):
    path = tmp_path / "a.pt"
    tensors = one_of_each_dtype()
    torch.save(tensors, path)
    rezip(path, compression=compression)
    assert_holds(path, tensors)

    def to_big_endian(name, data):
        if "/data/" not in name:
            return b"big" if name.endswith("byteorder") else data
        dtype = getattr(torch, DTYPES[int(name.rpartition("/")[2])])
        return np.frombuffer(data, f"u{dtype.to_real().itemsize}").byteswap().tobytes()

    rezip(path, to_big_endian, compression)
    assert torch.equal(torch.load(path)["complex64"], tensors["complex64"])
    assert_holds(path, tensors)


def test_checksums_are_checked_if_they_were_written(tmp_path):
    path = tmp_path / "a.pt"
    tensors = {"a": torch.full((64,), 7, dtype=torch.uint8)}
    torch.save(tensors, path)
    path.write_bytes(path.read_bytes().replace(b"\7" * 64, b"\7" * 63 + b"\0"))
    with pytest.raises(ValueError, match="checksum"):
        ndrs.load(path)
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        torch.save(tensors, path)
    assert_holds(path, tensors)


def test_a_file_that_python_2_saved_from_a_gpu(tmp_path):
    pairs = b"](](U\x01a" + tensor_opcodes(1, (2,), (2,)) + b"ee"
    path = with_pickle(
        tmp_path / "a.pth", b"\x80\x02ccollections\nOrderedDict\n" + pairs + b"\x85R."
    )
    assert_holds(path, {"a": torch.tensor([1.0, 3.0])})


TENSOR = tensor_opcodes(0, (4,), (1,))
BAD_PICKLES = {
    "past the end": (tensor_opcodes(1, (4,), (1,)), "leaves its storage"),
    "vast stride": (tensor_opcodes(0, (3,), (2**62,)), "leaves its storage"),
    "negative stride": (tensor_opcodes(3, (4,), (-1,)), "damaged"),
    "too few strides": (tensor_opcodes(0, (2, 2), (1,)), "differ in length"),
    "short storage": (tensor_opcodes(0, (5,), (1,), length=5), "has 16 bytes, not 20"),
    "missing storage": (tensor_opcodes(0, (4,), (1,), key="1"), "is not in the file"),
    "rank": (tensor_opcodes(0, (1,) * 65, (1,) * 65), "limit of 64"),
    "vast expansion": (tensor_opcodes(0, (2**40,), (0,)), "limit of 256 times"),
    "deep": (TENSOR + b"\x85" * 100_000, "nest past the limit"),
    "circular": (b"]2a" + TENSOR + b"a", "hold themselves"),
    "long names": (b"}X\0\0\x10\0" + b"k" * 2**20 + TENSOR + b"2\x86" * 40 + b"s", "repeat past"),
    "placed by code": (TENSOR + b"0}", "only running its code"),
    "one name twice": (b"}K\x01" + TENSOR + b"sU\x011" + TENSOR + b"s", "two tensors named"),
}


@pytest.mark.parametrize("case", BAD_PICKLES)
def test_bad_pickles(tmp_path, case):
    opcodes, words = BAD_PICKLES[case]
    with pytest.raises(ValueError, match=words):
        ndrs.load(with_pickle(tmp_path / "a.pt", opcodes + b"."))


def test_shared_lists_cannot_multiply_without_limit(tmp_path):
    with pytest.raises(ValueError, match="more tensors than the limit"):
        ndrs.load(with_pickle(tmp_path / "a.pt", TENSOR + b"2\x86" * 19 + b"."))


def test_cut_off_and_mutated_files_never_crash(save):
    base = torch.arange(12.0).reshape(3, 4)
    value = {"a": torch.nn.Parameter(base), "b": [base.T, base[1]], "c": base.to(torch.uint16)}
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        path = save(value)
    whole = path.read_bytes()

    def load(data):
        path.unlink()
        path.write_bytes(data)
        reader = _Reader(path)
        for info in reader.list():
            if not info.opaque and 0 < info.nbytes < 1 << 20:
                assert reader.read(info.position).shape == tuple(info.shape)
                assert reader.read(info.position, (0, 1)).shape == (1,)
        ndrs.load(path)

    for length in range(30, len(whole), 7):
        with pytest.raises(ValueError, match="cut off"):
            load(whole[:length])
    rng = random.Random(0)
    refused = 0
    for _ in range(1500):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 2)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 255, rng.choice(whole)])
        try:
            load(data)
        except ValueError:
            refused += 1
    assert 100 < refused < 1400


def write_shards(folder, save, count):
    weight_map = {f"w{n}": f"pytorch_model-{n:05}-of-{count:05}.bin" for n in range(1, count + 1)}
    tensors = {name: torch.rand(3) for name in weight_map}
    for name, file in weight_map.items():
        save({name: tensors[name]}, file)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return tensors


@pytest.mark.skipif(sys.platform != "linux", reason="it counts open files in /proc")
def test_shards_open_by_their_folder_or_index_with_few_descriptors(save, tmp_path):
    tensors = write_shards(tmp_path, save, 50)
    assert_holds(tmp_path, tensors)
    before = len(os.listdir("/proc/self/fd"))
    reader = _Reader(tmp_path / "pytorch_model.bin.index.json")
    assert len(reader.list()) == 50 and len(os.listdir("/proc/self/fd")) - before <= 32


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("pytorch_model.bin", "model.safetensors"),
        ("adapter_model.bin", "adapter_model.safetensors"),
        ("diffusion_pytorch_model.bin", "diffusion_pytorch_model.safetensors"),
        ("best.ckpt", "model.safetensors"),
    ],
)
def test_saving_into_a_folder_writes_what_loaders_prefer(tmp_path, old, new):
    torch.save({"w": torch.ones(2)}, tmp_path / old)
    torch.save({"state": torch.ones(1)}, tmp_path / "optimizer.pt")
    torch.save(argparse.Namespace(), tmp_path / "training_args.bin")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    if old != "best.ckpt":
        with pytest.raises(ValueError, match=f"{old}, which has none of these"):
            ndrs.save(tmp_path, {"other": [1]})

    edited = ndrs.load(tmp_path, mmap=True)
    edited["w"] += 1
    ndrs.save(tmp_path, edited)
    assert ndrs.load(tmp_path)["w"].tolist() == [2, 2]
    assert ndrs.load(tmp_path / new).metadata == {"format": "pt"}
    (tmp_path / new).unlink()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_quantised_weights_are_decoded_only_if_they_are_row_major(tmp_path):
    settings = {"quant_method": "fp8", "weight_block_size": [2, 2]}
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": settings}))
    codes = torch.arange(4.0).reshape(2, 2).to(torch.float8_e4m3fn)
    scales = {"a.weight_scale_inv": torch.full((1, 1), 2.0)}
    torch.save({"a.weight": codes} | scales, tmp_path / "pytorch_model.bin")
    assert ndrs.load(tmp_path)["a.weight"].dequantize().tolist() == [[0, 2], [4, 6]]
    torch.save({"a.weight": codes.T} | scales, tmp_path / "pytorch_model.bin")
    with pytest.raises(ValueError, match="quantised codes"):
        ndrs.load(tmp_path)["a.weight"]
