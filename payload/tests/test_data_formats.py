"""CIFAR-10, MNIST, LEAF, GeoTIFF, and folders as people make them."""

import gzip
import io
import json
import shutil
import string
import struct
import tarfile
from contextlib import suppress
from zipfile import ZipFile

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from flycube_payload.data import open_dataset, split
from flycube_payload.data.files import loose_files
from flycube_payload.data.pictures import read_picture
from flycube_payload.errors import InputError
from flycube_payload.plan import Plan

PLAN = Plan()


def tile(dataset, index=0):
    return dataset.read(np.array([index]))[0]


def paint(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), "green").save(root / name, "PNG")


def tiff_bytes(values, **options):
    tifffile.imwrite(buffer := io.BytesIO(), values, **options)
    return buffer.getvalue()


def leaf_bytes(**writers):
    records = {
        name: {"x": [[0, 0.2, 0.5, 1]] * len(labels), "y": labels}
        for name, labels in writers.items()
    }
    return json.dumps({"users": list(writers), "user_data": records}).encode()


def test_real_cifar10_holds_out_its_test_batch(shared_data):
    dataset = open_dataset(shared_data / "cifar10", PLAN)
    parts = split(dataset, PLAN)
    assert (len(dataset), dataset.shape) == (18_000, (32, 32, 3))
    assert np.bincount(parts.test.labels).tolist() == [300] * 10
    # The official set starts with a frog, whose first pixel is widely quoted.
    assert dataset.classes[dataset.labels[0]] == "frog"
    assert tile(dataset)[0, :2].tolist() == [[59, 62, 63], [43, 46, 45]]
    assert len(split(dataset, Plan(data={"official_test": False})).test) == 3600
    with tarfile.open(shared_data / "cifar10" / "cifar-10-binary-subset-test.tar.gz") as archive:
        names = archive.extractfile("cifar-10-batches-bin/batches.meta.txt").read().decode()
    assert dataset.classes == tuple(names.split())


def test_real_mnist_from_a_folder_or_one_file(shared_data):
    dataset = open_dataset(shared_data / "mnist", PLAN)
    test = split(dataset, PLAN).test
    assert (len(dataset), len(test), dataset.shape) == (70_000, 10_000, (28, 28, 1))
    assert test.labels[:5].tolist() == [7, 2, 1, 0, 4]
    alone = open_dataset(shared_data / "mnist" / "t10k-images-idx3-ubyte.gz", PLAN)
    np.testing.assert_array_equal(tile(alone), test.batch(slice(1))[0][0])
    assert len(split(alone, PLAN).test) == pytest.approx(2000, abs=5)


def test_real_femnist_is_shared_by_writer(shared_data):
    dataset = open_dataset(shared_data / "femnist" / "femnist_207_writers.json.gz", PLAN)
    assert (len(dataset), dataset.shape) == (31_502, (28, 28, 1))
    assert "".join(dataset.classes) == string.digits + string.ascii_letters.swapcase()
    assert np.mean(dataset.labels < 10) == pytest.approx(0.7, abs=0.01)
    assert np.median(np.bincount(dataset.origins.owners)) == 167
    assert np.median(tile(dataset)) == 255

    def writers(**data):
        shares = split(dataset, Plan(data={"partition": "by-writer", **data})).shares.values()
        return [set(dataset.origins.owners[share.indices]) for share in shares]

    assert sorted(map(len, writers())) == [41, 41, 41, 42, 42]
    assert len(set.union(*writers())) == 207
    assert list(map(len, writers(writers_per_satellite=1))) == [1] * 5
    with pytest.raises(InputError, match=r"needs 250 writers.*has 207"):
        writers(writers_per_satellite=50)


def test_real_geotiffs_keep_13_bands(shared_data):
    archive = shared_data / "eurosat_ms_sample" / "EuroSAT_MS_sample.zip"
    dataset = open_dataset(archive, PLAN)
    assert (len(dataset), len(dataset.classes), dataset.shape) == (50, 10, (64, 64, 13))
    with ZipFile(archive) as file:
        first = min(name for name in file.namelist() if name.endswith(".tif"))
        reflectance = tifffile.imread(io.BytesIO(file.read(first))) / 10_000
    np.testing.assert_allclose((tile(dataset) / 255) ** 2, reflectance, atol=0.004)
    assert open_dataset(archive, Plan(data={"tile_px": 16})).shape == (16, 16, 13)


@pytest.mark.parametrize(
    ("band_axis", "options"),
    [(2, {"planarconfig": "contig"}), (0, {"planarconfig": "separate"}), (0, {}), (2, {})],
)
def test_bands_are_found_in_every_tiff_layout(tmp_path, band_axis, options):
    values = np.broadcast_to(np.array([0, 400, 1600, 10_000, 65_535], "u2"), (8, 6, 5))
    values = np.moveaxis(values, 2, band_axis)
    data = tiff_bytes(values, photometric="minisblack", compression="zlib", **options)
    (tmp_path / "a.TIF").write_bytes(data)
    pixels = read_picture(*loose_files(tmp_path))
    assert (pixels.shape, pixels[7, 5].tolist()) == ((8, 6, 5), [0, 51, 102, 255, 255])


def test_a_tile_with_other_bands_is_named(tmp_path):
    paint(tmp_path, "a/1.png", "a/2.png")
    data = tiff_bytes(np.zeros((4, 4, 13), "u2"), photometric="minisblack", planarconfig="contig")
    (tmp_path / "a" / "3.tif").write_bytes(data)
    with pytest.raises(InputError, match=r"3\.tif: it has 13 bands, not 3"):
        open_dataset(tmp_path, PLAN)


def test_leafs_own_folders_count_each_character_once(tmp_path):
    for name, data in {
        "all_data/all_data_0.json": leaf_bytes(ann=[10, 36, 10]),
        "train/all_data_0_train_9.json": b"\xef\xbb\xbf" + leaf_bytes(ann=[10, 36], bob=[]),
        "test/all_data_0_test_9.json.gz": gzip.compress(leaf_bytes(ann=[10])),
        "train/settings.json": b'{"seed": 1}',
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    dataset = open_dataset(tmp_path, PLAN)
    assert (len(dataset), dataset.classes) == (3, ("A", "a"))
    assert tile(dataset).ravel().tolist() == [0, 51, 128, 255]
    assert split(dataset, Plan(satellites=1)).test.labels.tolist() == [0]


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_train_and_test_wrappers_are_the_split(tmp_path, packing):
    root = tmp_path / "set"
    paint(root, "Train/Sea/1.PNG", "Train/Sea/2.png", "Train/Town/1.png", "test/sea/3.png")
    paint(root, "test/unlabelled.png", "Train/Sea/@eaDir/1.png")
    (root / "Train" / "Sea" / "Thumbs.db").write_bytes(b"stray")
    if packing:
        root = tmp_path / shutil.make_archive(tmp_path / "packed", packing, root)
    dataset = open_dataset(root, PLAN)
    parts = split(dataset, Plan(satellites=1))
    assert dataset.classes == ("Sea", "Town")
    assert (parts.test.labels.tolist(), parts.shares[1].labels.tolist()) == ([0], [0, 0, 1])


def test_train_is_a_class_only_beside_other_classes(tmp_path):
    paint(tmp_path, "vehicles/bus/1.png", "vehicles/train/1.png", "bare/train/1.png")
    paint(tmp_path, "bare/test/1.png")
    assert open_dataset(tmp_path / "vehicles", PLAN).classes == ("bus", "train")
    with pytest.raises(InputError, match="no labelled images"):
        open_dataset(tmp_path / "bare", PLAN)


def test_each_satellite_takes_its_folder(tmp_path):
    for folder in ("sat2/Sea", "sat10/Town", "sat1/Sea", "sat1/Town"):
        paint(tmp_path, *(f"{folder}/{number}.png" for number in range(5)))
    data = {"partition": "by-folder"}
    dataset = open_dataset(tmp_path, PLAN)
    shares = split(dataset, Plan(satellites=3, data=data)).shares
    assert [set(share.labels) for share in shares.values()] == [{0, 1}, {0}, {1}]
    with pytest.raises(InputError, match=r"each of 4 satellites.*sat1, sat2, sat10"):
        split(dataset, Plan(satellites=4, data=data))

    plan = Plan(satellites=3, data=data)
    with pytest.raises(InputError, match=r"data\.classes"):
        split(open_dataset(tmp_path / "sat10", plan), plan, on_board=True)
    plan = Plan(satellites=3, data=data | {"classes": ["Snow", "Sea", "town"]})
    own = open_dataset(tmp_path / "sat10", plan)
    assert own.task == open_dataset(tmp_path / "sat2", plan).task
    assert split(own, plan, on_board=True).shares[3].labels.tolist() == [2] * 5
    with pytest.raises(InputError, match="lacks: Town"):
        open_dataset(tmp_path, Plan(data={"classes": ["Snow", "Sea"]}))


LABELS = {"train-labels-idx1-ubyte": struct.pack(">2I2B", 0x801, 2, 0, 1)}
SAMPLES = {
    "data_batch_1.bin": bytes(3073),
    "train-images-idx3-ubyte": struct.pack(">4I", 0x803, 2, 2, 2) + bytes(8),
    "writers.json": leaf_bytes(ann=[1, 2]),
    "a/1.tif": tiff_bytes(np.ones((2, 2, 5), "u2"), photometric=1, planarconfig="contig"),
}


def open_sample(folder, name, data):
    for file, content in ({name: data} | (LABELS if "idx" in name else {})).items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_bytes(content)
    return open_dataset(folder, PLAN)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_cut_short_is_named(tmp_path, name):
    assert open_sample(tmp_path, name, SAMPLES[name])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        open_sample(tmp_path, name, SAMPLES[name][:-3])


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"x": ["to be or not"], "y": ["t"]}, "square image"),
        ({"x": [[0, 0, 0]], "y": [1]}, "square image"),
        ({"x": [[0, 0, 0, 0]], "y": [1, 2, 3, 4]}, "square image"),
        ({"x": [[0, 0, 0, 255]], "y": [1]}, "outside 0 to 1"),
        ({"x": [[0, 0, 0, None]], "y": [1]}, "outside 0 to 1"),
        ({"x": [[0, 0, 0, 0]], "y": [-1]}, "other than 0 to 61"),
    ],
)
def test_other_leaf_sets_are_refused(tmp_path, record, cause):
    with pytest.raises(InputError, match=f"writer ann .*{cause}"):
        open_sample(tmp_path, "a.json", json.dumps({"user_data": {"ann": record}}).encode())


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@settings(max_examples=200)
@given(st.sampled_from(sorted(SAMPLES)), st.integers(0, 220), st.binary(min_size=1, max_size=4))
def test_damage_is_read_or_refused_but_never_a_crash(tmp_path_factory, name, offset, noise):
    data = bytearray(SAMPLES[name])
    offset %= len(data)
    data[offset : offset + len(noise)] = noise
    with suppress(InputError):
        assert len(open_sample(tmp_path_factory.mktemp("damaged"), name, data)) <= 2
