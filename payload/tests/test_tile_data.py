"""Reading, caching and sharing tiles."""

import io
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from flycube_payload.data import Dataset, open_dataset, split
from flycube_payload.errors import InputError
from flycube_payload.plan import Plan

PLAN = Plan()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FLYCUBE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def paint(path, colour, size=(20, 16), mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path, "PNG")


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "set"
    for number in range(3):
        paint(root / "Sea" / f"{number}.png", (0, number, 200))
        paint(root / "Forêt" / f"{number}.PNG", (0, 100, number))
    paint(root / "preview.png", "red")
    for stray in ["Sea/notes.txt", "Sea/._0.png", "__MACOSX/Sea/0.png", ".git/0.png"]:
        (root / stray).parent.mkdir(parents=True, exist_ok=True)
        (root / stray).write_bytes(b"stray")
    return root


def colours(dataset):
    return dataset.read(np.arange(len(dataset)))[:, 0, 0].tolist()


@pytest.mark.parametrize("packing", ["folder", "wrapped", "zip", "zips"])
def test_every_packing_gives_the_same_tiles(folder, tmp_path, packing):
    path = folder
    if packing == "wrapped":
        path = tmp_path / "outer"
        shutil.copytree(folder, path / "inner")
    elif packing == "zip":
        path = Path(shutil.make_archive(tmp_path / "all", "zip", tmp_path, "set"))
    elif packing == "zips":
        path = tmp_path / "parts"
        shutil.make_archive(path / "a", "zip", folder, "Sea")
        Path(shutil.make_archive(path / "b", "zip", folder, "Forêt")).rename(path / "b.ZIP")
    dataset = open_dataset(path, PLAN)
    assert (dataset.classes, dataset.shape) == (("Forêt", "Sea"), (16, 20, 3))
    assert dataset.labels.tolist() == [0, 0, 0, 1, 1, 1]
    assert colours(dataset) == [[0, 100, n] for n in range(3)] + [[0, n, 200] for n in range(3)]
    assert not dataset.synthetic


def test_odd_sizes_and_modes_follow_the_majority(folder):
    paint(folder / "Sea" / "3.png", 7, size=(40, 40), mode="L")
    paint(folder / "Sea" / "4.png", (1, 2, 3, 4), mode="RGBA")
    paint(folder / "Sea" / "deeper" / "5.png", 0x8000, mode="I;16")
    dataset = open_dataset(folder, PLAN)
    assert (dataset.classes, dataset.shape) == (("Forêt", "Sea"), (16, 20, 3))
    assert colours(dataset)[-3:] == [[7] * 3, [1, 2, 3], [128] * 3]


def test_large_images_need_a_tile_size(tmp_path):
    paint(tmp_path / "set" / "a" / "0.png", 9, size=(300, 300), mode="L")
    with pytest.raises(InputError, match=r"300x300.*data\.tile_px"):
        open_dataset(tmp_path / "set", PLAN)
    assert open_dataset(tmp_path / "set", Plan(data={"tile_px": 24})).shape == (24, 24, 1)


@pytest.mark.parametrize("kept_bytes", [0, 10, 50])
def test_an_unreadable_image_is_named_and_leaves_no_cache(folder, cache, kept_bytes):
    broken = folder / "Sea" / "1.png"
    broken.write_bytes(broken.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match=r"Sea/1\.png"):
        open_dataset(folder, PLAN)
    assert list(cache.iterdir()) == []


def test_wrong_paths_are_explained(folder, tmp_path, monkeypatch):
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    for path, cause in [
        (tmp_path / "absent", "does not exist"),
        (folder / "Sea", "one folder of images for each class"),
        (tmp_path / "cut.zip", "not a whole ZIP"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_dataset(path, PLAN)
    monkeypatch.setenv("FLYCUBE_CACHE", str(tmp_path / "cut.zip" / "below"))
    with pytest.raises(InputError, match="FLYCUBE_CACHE"):
        open_dataset(folder, PLAN)


def test_tiles_are_decoded_again_only_when_source_or_cache_changed(folder, cache):
    def decodes():
        calls = []
        dataset = open_dataset(folder, PLAN, lambda *counts: calls.append(counts))
        return calls[-1:], colours(dataset)[0]

    assert decodes() == ([(6, 6)], [0, 100, 0])
    assert decodes() == ([], [0, 100, 0])
    paint(folder / "Forêt" / "0.PNG", (9, 9, 9))
    assert decodes() == ([(6, 6)], [9, 9, 9])
    [file] = cache.iterdir()
    for kept_bytes in (1000, 3, 0):
        file.write_bytes(file.read_bytes()[:kept_bytes])
        assert decodes() == ([(6, 6)], [9, 9, 9])


def test_real_eurosat_tiles_match_pillow_and_leave_memory(shared_data):
    archive = shared_data / "eurosat" / "EuroSAT_RGB_part1.zip"
    dataset = open_dataset(archive, PLAN)
    assert dataset.classes == ("AnnualCrop", "Forest", "HerbaceousVegetation")
    assert np.bincount(dataset.labels).tolist() == [3000] * 3
    with ZipFile(archive) as file:
        first = Image.open(io.BytesIO(file.read("EuroSAT_RGB/Forest/Forest_1.jpg")))
    np.testing.assert_array_equal(dataset.read(np.array([3000]))[0], first)

    statm = Path("/proc/self/statm")
    if not statm.exists():
        pytest.skip("resident memory is read from Linux's /proc")
    pages_before = int(statm.read_text().split()[1])
    for batch in np.arange(9000).reshape(-1, 30):
        dataset.read(batch)
    assert int(statm.read_text().split()[1]) - pages_before < 2000  # The tiles fill 27,000.


def labelled(classes, each):
    labels = np.repeat(np.arange(classes), each)
    return Dataset(tuple(map(str, range(classes))), np.zeros((len(labels), 1, 1, 1), "u1"), labels)


def class_counts(satellites=5, **data):
    shares = split(labelled(10, 500), Plan(satellites=satellites, data=data)).shares
    return np.array([np.bincount(share.labels, minlength=10) for share in shares.values()])


@given(
    st.sampled_from(["iid", "dirichlet", "by-class"]),
    st.integers(2, 12),
    st.integers(1, 16),
    st.integers(0, 1000),
)
def test_each_tile_has_exactly_one_holder(partition, classes, satellites, seed):
    data = {"partition": partition, "dirichlet_alpha": 0.01}
    parts = split(labelled(classes, 20), Plan(seed=seed, satellites=satellites, data=data))
    held = [tiles.indices for tiles in (parts.test, *parts.shares.values())]
    assert sorted(np.concatenate(held)) == list(range(20 * classes))
    assert np.bincount(parts.test.labels).tolist() == [4] * classes
    assert list(parts.shares) == list(range(1, satellites + 1))
    assert all(map(len, held))


def test_partitions_have_their_skew():
    assert class_counts().sum(axis=1).tolist() == [800] * 5
    assert class_counts().min() > 50
    assert np.count_nonzero(class_counts(partition="by-class"), axis=1).tolist() == [2] * 5
    # A component of a symmetric Dirichlet has variance (n - 1) / (n^2 (n alpha + 1)).
    fractions = class_counts(40, partition="dirichlet", dirichlet_alpha=0.5) / 400
    assert fractions.var() == pytest.approx(39 / (40**2 * 21), rel=0.3)


def test_too_little_data_is_explained():
    with pytest.raises(InputError, match="two or more"):
        split(labelled(1, 50), PLAN)
    with pytest.raises(InputError, match="too few"):
        split(labelled(2, 2), PLAN)


def test_synthetic_tiles_follow_the_seed():
    first, again, other = (
        open_dataset(None, Plan(seed=seed, data={"synthetic_tiles": 12})) for seed in (1, 1, 2)
    )
    assert first.synthetic
    assert colours(first) == colours(again) != colours(other)
