"""So2Sat and DeepGlobe, on small files in their published layouts."""

import shutil
import tracemalloc

import h5py
import numpy as np
import pytest
from PIL import Image

from flycube_payload.data import open_dataset
from flycube_payload.errors import InputError
from flycube_payload.plan import Plan

# From the challenge's description of its masks.
URBAN, FARM, RANGE = (0, 255, 255), (255, 255, 0), (255, 0, 255)
FOREST, WATER, BARREN, UNKNOWN = (0, 255, 0), (0, 0, 255), (255, 255, 255), (0, 0, 0)


def opened(path, **data):
    return open_dataset(path, Plan(data=data))


def names(dataset):
    return [dataset.classes[label] for label in dataset.labels]


def pixels(dataset):
    return dataset.read(np.arange(len(dataset)))


def packed(folder):
    return type(folder)(shutil.make_archive(folder, "zip", folder))


def write_so2sat(path, zones, **changes):
    path.parent.mkdir(parents=True, exist_ok=True)
    bands = [-0.1, 0, 0.0016, 0.04, 0.16, 0.36, 0.64, 1, 2.8, 0.04]
    arrays = {
        "sen1": np.zeros((len(zones), 32, 32, 8)),
        "sen2": np.broadcast_to(bands, (len(zones), 32, 32, 10)),
        "label": np.eye(17)[zones],
    }
    with h5py.File(path, "w") as file:
        for name, array in (arrays | changes).items():
            if array is not None:
                file[name] = array


def write_scene(folder, name, rows, with_mask=True):
    """Each colour fills a square of 256 pixels, and the scene looks like its mask."""
    folder.mkdir(parents=True, exist_ok=True)
    colours = np.array(rows, np.uint8).repeat(256, axis=0).repeat(256, axis=1)
    colours = np.pad(colours, ((0, 40), (0, 40), (0, 0)), mode="edge")
    Image.fromarray(colours).save(folder / f"{name}_sat.jpg")
    if with_mask:
        Image.fromarray(colours).save(folder / f"{name}_mask.png")
    return colours


@pytest.mark.parametrize("pack", [lambda folder: folder, packed])
def test_so2sat_keeps_its_bands_zones_and_split(tmp_path, pack):
    write_so2sat(tmp_path / "set/training.h5", [*range(17)] * 4)
    write_so2sat(tmp_path / "set/Validation.H5", [16])
    write_so2sat(tmp_path / "set/testing.h5", [10])
    dataset = opened(pack(tmp_path / "set"))
    assert (len(dataset), len(dataset.classes), dataset.shape) == (70, 17, (32, 32, 10))
    assert names(dataset)[:2] == ["Dense trees", "Compact high-rise"]
    assert names(dataset)[-1] == "Water"
    assert np.flatnonzero(dataset.origins.for_testing).tolist() == [0, 69]
    assert (pixels(dataset) == [0, 0, 10, 51, 102, 153, 204, 255, 255, 51]).all()


def test_so2sat_is_read_in_pieces(tmp_path):
    with h5py.File(tmp_path / "training.h5", "w") as file:
        size = file.create_dataset("sen2", (1500, 32, 32, 10), "f8", fillvalue=0.1).nbytes
        file["label"] = np.eye(17)[np.arange(1500) % 17]
    tracemalloc.start()
    try:
        assert len(opened(tmp_path / "training.h5")) == 1500
        assert tracemalloc.get_traced_memory()[1] < size / 5
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label": None}, "needs a label of 2 x 17"),
        ({"label": np.eye(17)[:3]}, "needs a label of 2 x 17"),
        ({"label": np.zeros((2, 17))}, "single 1"),
        ({"sen2": np.zeros((2, 10, 32, 32))}, "N x 32 x 32 x 10"),
        ({"sen2": np.ones((2, 32, 32, 10), np.uint16)}, "floating-point"),
        ({"sen2": np.full((2, 32, 32, 10), np.nan)}, "tile 0 .* not finite"),
    ],
)
def test_unfit_so2sat_is_refused_by_name(tmp_path, changes, message):
    write_so2sat(tmp_path / "training.h5", [0, 1], **changes)
    with pytest.raises(InputError, match=rf"training\.h5.*{message}"):
        opened(tmp_path)


def test_so2sat_cut_short_or_in_two_splits_is_refused(tmp_path):
    for split in ("block", "random"):
        write_so2sat(path := tmp_path / split / "training.h5", [0, 1])
    with pytest.raises(InputError, match="different splits"):
        opened(tmp_path)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(InputError, match=r"Cannot read .*training\.h5.*truncated"):
        opened(path)


def test_a_saved_network_beside_class_folders_is_ignored(tmp_path):
    write_so2sat(tmp_path / "model.h5", [0], sen2=None)
    for name in ("Forest", "River"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (8, 8)).save(tmp_path / name / "1_sat.jpg")
    assert opened(tmp_path).classes == ("Forest", "River")


@pytest.mark.parametrize("pack", [lambda folder: folder, packed])
def test_deepglobe_is_cut_into_labelled_tiles(tmp_path, pack):
    write_scene(tmp_path / "set/train", 119, [[URBAN, FARM, RANGE], [FOREST, UNKNOWN, WATER]])
    write_scene(tmp_path / "set/train", 2, [[BARREN]])
    for folder in ("valid", "test"):
        write_scene(tmp_path / "set" / folder, len(folder), [[WATER]], with_mask=False)
    dataset = opened(pack(tmp_path / "set"))
    expected = ["urban_land", "agriculture_land", "rangeland", "forest_land", "water"]
    assert names(dataset) == [*expected, "barren_land"]
    assert dataset.shape == (64, 64, 3)
    centres = pixels(dataset)[:, 32, 32]
    np.testing.assert_allclose(centres, [URBAN, FARM, RANGE, FOREST, WATER, BARREN], atol=4)
    assert dataset.origins.owner_names == ("119", "2")
    assert not dataset.origins.for_testing.any()


def test_a_tile_takes_the_commonest_colour_after_the_threshold(tmp_path):
    mask = write_scene(tmp_path / "valid", 1, [[FOREST, FOREST]])
    mask[:110, :256], mask[110:180, :256] = (127, 127, 128), URBAN
    mask[:130, 256:] = (127, 127, 127)
    Image.fromarray(mask).save(tmp_path / "valid/1_mask.png")
    dataset = opened(tmp_path, tile_px=224)
    assert (names(dataset), dataset.shape) == (["water"], (224, 224, 3))
    assert dataset.origins.for_testing.all()


def test_a_copied_scene_counts_once_and_another_of_that_name_is_refused(tmp_path):
    for folder in ("train", "train-copy"):
        write_scene(tmp_path / "set" / folder, 1, [[WATER, FOREST]])
    assert names(opened(tmp_path / "set")) == ["water", "forest_land"]
    write_scene(tmp_path / "set/valid", 1, [[URBAN, FARM]], with_mask=False)
    with pytest.raises(InputError, match=r"valid.1_sat\.jpg differ"):
        opened(tmp_path / "set")


def test_a_mask_that_fits_no_scene_is_refused(tmp_path):
    write_scene(tmp_path, 1, [[WATER]])
    Image.new("RGB", (300, 256)).save(tmp_path / "1_mask.png")
    with pytest.raises(InputError, match=r"1_mask\.png must be colour images of one size"):
        opened(tmp_path)
    Image.new("RGB", (256, 256)).save(tmp_path / "2_mask.png")
    with pytest.raises(InputError, match=r"has no 2_sat\.jpg"):
        opened(tmp_path)
