"""`image.Loader`: its order, shards, bad files, cache and threads."""

import json
import os
import subprocess
import sys

import ndrs
import numpy as np
import pytest
from ndrs import image
from PIL import Image

from .support import run_python, same
from .test_image_read import encode

SMALL = image.Compose([image.Resize((4, 4))])
AUGMENT = image.Compose([image.RandomResizedCrop(16), image.RandomHorizontalFlip()])


def numbered(count):
    """Images whose pixels are their own positions."""
    return [np.full((8, 8, 3), number, np.uint8) for number in range(count)]


def labels_of(loader):
    return [label for _, labels in loader for label in labels.tolist()]


def images_of(loader):
    return ndrs.concat([images for images, _ in loader])


@pytest.fixture
def folder(tmp_path, rng):
    """Class folders, as untidy as a real download."""
    images = [
        "cat/b.jpg",
        "cat/a.PNG",
        "cat/kittens/c.jpeg",
        "dog/2.jpg",
        "dog/10.jpg",
        "Ant/x.jpg",
    ]
    others = ["cat/.hidden.jpg", "cat/._b.jpg", "cat/Thumbs.db", "README.txt", "stray.jpg"]
    others += [".ipynb_checkpoints/a.jpg", "__MACOSX/cat/b.jpg"]
    for name in images + others:
        path = tmp_path / "train" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(rng, "jpeg") if name in images else b"not an image")
    return tmp_path / "train"


def test_a_folder_of_classes(folder):
    (folder / "cat/kittens/loop").symlink_to(folder)
    loader = image.Loader(folder, SMALL, 4)
    order = ["Ant/x.jpg", "cat/a.PNG", "cat/b.jpg", "cat/kittens/c.jpeg", "dog/10.jpg", "dog/2.jpg"]
    assert (loader.classes, len(loader)) == (["Ant", "cat", "dog"], 2)
    assert labels_of(loader) == [0, 1, 1, 1, 2, 2]
    same(images_of(loader), SMALL([folder / name for name in order]))
    with pytest.raises(ValueError, match="no images in subfolders"):
        image.Loader(folder / "dog", SMALL, 4)


def test_epochs_are_repeatable_and_differ(rng):
    sources = [encode(rng, "jpeg") for _ in range(20)]

    def loader(batch_size=6, shuffle=True, seed=3):
        return image.Loader(sources, AUGMENT, batch_size, shuffle=shuffle, seed=seed)

    first = loader()
    orders = [labels_of(first) for _ in range(2)]
    assert orders[0] != orders[1] and sorted(orders[0]) == sorted(orders[1]) == list(range(20))
    assert labels_of(loader(seed=4)) != orders[0]
    first.set_epoch(0)
    images = images_of(first)
    assert not ndrs.all(images == images_of(first))

    # A sample's choices depend on neither its batch, its place nor the threads.
    ndrs.set_num_threads(1)
    same(images_of(loader(batch_size=7, shuffle=False))[orders[0]], images)


def test_every_order_is_equally_likely():
    loader = image.Loader(numbered(3), SMALL, 3, shuffle=True, seed=0)
    _, counts = np.unique([labels_of(loader) for _ in range(600)], axis=0, return_counts=True)
    assert len(counts) == 6 and counts.min() > 70


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("count", [0, 2, 12, 23])
def test_ranks_share_an_epoch_equally(count, drop_last):
    options = {"shuffle": True, "drop_last": drop_last, "world_size": 3}
    loaders = [image.Loader(numbered(count), SMALL, 4, rank=rank, **options) for rank in range(3)]
    shares = [labels_of(loader) for loader in loaders]
    seen = [label for share in shares for label in share]
    assert {len(share) for share in shares} == {count // 12 * 4 if drop_last else -(-count // 3)}
    assert len(set(seen)) == (len(seen) if drop_last else count)
    assert {len(loader) for loader in loaders} == {len(list(loaders[0]))}


@pytest.mark.heavy
def test_two_processes_under_torchrun(folder, tmp_path):
    (folder / "dog/broken.jpg").write_bytes(b"")
    script = tmp_path / "train.py"
    script.write_text(f"""
import json, torch, torch.distributed as dist
from ndrs import image
dist.init_process_group("gloo")
steps = image.Compose([image.RandomResizedCrop(8), image.Normalize(0.5, 0.5)])
loader = image.Loader({str(folder)!r}, steps, 2, shuffle=True, on_error="skip",
                      rank=dist.get_rank(), world_size=dist.get_world_size())
counts = []
for images, labels in loader:
    count = torch.tensor(len(torch.from_dlpack(images)))
    dist.all_reduce(count)
    counts.append(count.item())
if dist.get_rank() == 0:
    print(json.dumps(counts))
dist.destroy_process_group()
""")
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *rendezvous, script],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [4, 4]


def test_bad_files(tmp_path):
    (tmp_path / "empty.jpg").touch()
    sources = numbered(8)
    sources[2] = tmp_path / "empty.jpg"
    sources[3] = tmp_path / "absent.jpg"
    sources[7] = b"<html>"
    with pytest.raises(ValueError, match="empty.jpg: the file is empty"):
        list(image.Loader(sources, SMALL, 4))

    loader = image.Loader(sources, SMALL, 4, labels=range(10, 18), on_error="skip")
    for _ in range(2):
        assert labels_of(loader) == [10, 11, 14, 14, 14, 15, 16, 10]
        assert images_of(loader)[:, 0, 0, 0].tolist() == [0, 1, 4, 4, 4, 5, 6, 0]
    assert list(loader.skipped) == [str(sources[2]), str(sources[3]), 7]
    assert "the file is empty" in loader.skipped[str(sources[2])]
    with pytest.raises(ValueError, match="no image can be used.*the file is empty"):
        list(image.Loader([b""] * 1000, SMALL, 4, on_error="skip"))


def test_the_cache_gives_the_same_values_within_its_limit(folder):
    def loader(cache_bytes):
        return image.Loader(folder, AUGMENT, 4, seed=0, cache_bytes=cache_bytes, on_error="skip")

    plain = loader(0)
    whole = loader(10**6)
    half = loader(3 * 37 * 53 * 3)
    epochs = [images_of(plain) for _ in range(2)]
    same(images_of(whole), epochs[0])
    same(images_of(half), epochs[0])
    for path in folder.glob("*/**/*.*"):
        path.write_bytes(b"")
    same(images_of(whole), epochs[1])
    list(half)
    assert (len(whole.skipped), len(half.skipped)) == (0, 3)


def test_a_batch_is_never_overwritten():
    batches = list(image.Loader(numbered(200), SMALL, 2))
    assert [images[0, 0, 0, 0].item() for images, _ in batches] == list(range(0, 200, 2))


def test_a_device(device):
    [(images, labels)] = image.Loader(numbered(2), SMALL, 2, device=device)
    assert images.device.startswith(device) and labels.device == images.device
    assert images[:, 0, 0, 0].tolist() == labels.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "at least 1"),
        ({"labels": [1]}, "2 images but 1 labels"),
        ({"rank": 2, "world_size": 2}, "not below world_size"),
        ({"on_error": "ignore"}, "'raise' or 'skip'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        image.Loader(numbered(2), SMALL, **{"batch_size": 1, **options})


@pytest.mark.heavy
def test_break_interrupt_fork_and_exit(tmp_path, rng):
    Image.fromarray(rng.integers(0, 256, (600, 600, 3), np.uint8)).save(tmp_path / "a.jpg")
    printed = run_python(f"""
        import os, signal
        from ndrs import image
        def loader(batch_size):
            paths = [{str(tmp_path / "a.jpg")!r}] * 200_000
            return image.Loader(paths, image.Compose([image.Resize(8)]), batch_size)
        def loader_threads():
            tasks = os.listdir("/proc/self/task")
            names = [open(f"/proc/self/task/{{task}}/comm").read() for task in tasks]
            return names.count("ndrs-loader\\n")

        for _ in loader(2):
            print(loader_threads())
            break
        print(loader_threads())

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        slow = loader(200_000)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            next(iter(slow))
        except KeyboardInterrupt:
            print("interrupted", flush=True)

        running = iter(loader(2))
        next(running)
        if os.fork() == 0:
            try:
                next(running)
            except ValueError:
                print("refused", len(next(iter(loader(2)))[0]), flush=True)
            os._exit(0)
        os.wait()
    """)
    assert printed.split() == ["1", "0", "interrupted", "refused", "2"]


@pytest.mark.heavy
def test_memory_is_flat_over_many_epochs(folder):
    grown = run_python(f"""
        from ndrs import image
        steps = image.Compose([image.RandomResizedCrop(64), image.Normalize(0, 1)])
        loader = image.Loader({str(folder)!r}, steps, 2, shuffle=True)
        def resident_after(epochs):
            for _ in range(epochs):
                list(loader)
            return int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0])
        before = resident_after(100)
        print(resident_after(600) - before)
    """)
    assert int(grown) < 4000
