"""Opens labelled tiles and shares them among the satellites."""

from collections.abc import Callable
from pathlib import Path

from flycube_payload.data.cache import Progress, Source, open_cached
from flycube_payload.data.dataset import Dataset, Task, Tiles
from flycube_payload.data.images import find_images
from flycube_payload.data.partition import Split, split
from flycube_payload.data.synthetic import generate
from flycube_payload.errors import InputError
from flycube_payload.plan import Plan
from flycube_payload.settings.data import DataSettings

__all__ = ["Dataset", "Progress", "Split", "Task", "Tiles", "open_dataset", "split"]

#: Each returns None for a path that is not in its format.
READERS: tuple[Callable[[Path, DataSettings], Source | None], ...] = (find_images,)


def open_dataset(path: Path | None, plan: Plan, progress: Progress | None = None) -> Dataset:
    """The tiles at `path`, or synthetic ones. `progress(done, total)` follows a first decoding."""
    if path is None:
        return generate(plan)
    try:
        if not path.exists():
            raise InputError(f"The data path {path} does not exist.")
        for reader in READERS:
            if source := reader(path, plan.data):
                return open_cached(path, source, progress)
    except OSError as error:
        raise InputError(f"Cannot read the data in {path}: {error}.") from error
    raise InputError(
        f"Found no labelled images in {path}. Give a folder with one folder of images for each "
        "class, a ZIP of one, or a folder of such ZIPs."
    )
