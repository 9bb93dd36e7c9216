"""Opens labelled tiles and shares them among the satellites."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from flycube_payload.data import cifar, deepglobe, idx, images, leaf, pictures, so2sat
from flycube_payload.data.cache import Progress, cache_folder, open_cached
from flycube_payload.data.dataset import Dataset, Task, Tiles
from flycube_payload.data.files import (
    File,
    archive_stem,
    archived_files,
    archives_at,
    files_in,
    loose_files,
)
from flycube_payload.data.partition import Split, split
from flycube_payload.data.source import Source
from flycube_payload.data.synthetic import generate
from flycube_payload.errors import InputError
from flycube_payload.plan import Plan

__all__ = ["Dataset", "Progress", "Split", "Task", "Tiles", "open_dataset", "split"]

#: Each takes the files and data.tile_px, and returns None if they are not in its format.
#: Images come last, because a stray picture can lie beside any other set.
READERS: tuple[Callable[[Sequence[File], int], Source | None], ...] = (
    cifar.find_cifar,
    idx.find_idx,
    leaf.find_leaf,
    so2sat.find_so2sat,
    deepglobe.find_deepglobe,
    images.find_images,
)
#: The endings of every file that a reader uses.
SUFFIXES = (*pictures.SUFFIXES, *leaf.SUFFIXES, *so2sat.SUFFIXES, ".bin", "ubyte", "ubyte.gz")


def open_dataset(path: Path | None, plan: Plan, progress: Progress | None = None) -> Dataset:
    """The tiles at `path`, or synthetic ones. `progress(done, total)` follows a first decoding."""
    dataset = generate(plan) if path is None else _open(path, plan.data.tile_px, progress)
    if not plan.data.classes:
        return dataset
    if unknown := dataset.classes_outside(plan.data.classes):
        raise InputError(f"The data has classes that data.classes lacks: {', '.join(unknown)}.")
    return dataset.with_classes(plan.data.classes)


def _open(path: Path, tile_px: int, progress: Progress | None) -> Dataset:
    try:
        if not path.exists():
            raise InputError(f"The data path {path} does not exist.")
        return open_cached(path, _data_files(path), tile_px, _find_source(path, tile_px), progress)
    except OSError as error:
        raise InputError(f"Cannot read the data in {path}: {error}.") from error


def _data_files(path: Path) -> Iterator[File]:
    pair = idx.partners(path) if path.is_file() else []
    for file in files_in(path.parent, pair) if pair else loose_files(path):
        if file.member.lower().endswith(SUFFIXES) or archive_stem(file.member):
            yield file


@contextmanager
def _find_source(path: Path, tile_px: int) -> Iterator[Source]:
    def read(files: list[File]) -> Source | None:
        return next(filter(None, (reader(files, tile_px) for reader in READERS)), None)

    with ExitStack() as resources:
        # Unpacked files win over archives beside them, which most likely hold the same tiles.
        source = read(list(_data_files(path))) or read(
            [
                file
                for archive in archives_at(path)
                for file in archived_files(archive, resources, cache_folder())
            ]
        )
        if source is None:
            raise InputError(
                f"Found no labelled images in {path}. Give a folder with one folder of images for "
                "each class, CIFAR-10's binary version, MNIST's IDX files, LEAF's JSON files, "
                "So2Sat's HDF5 files, DeepGlobe's scenes with their masks, or "
                "ZIP or tar archives of one of these."
            )
        yield source
