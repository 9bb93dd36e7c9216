"""`flycube data download`: fetches public data sets from their official hosts."""

import hashlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

from flycube_payload.errors import InputError
from flycube_payload.settings_errors import suggest
from flycube_tools.progress import say, show_download

_TIMEOUT_S = 60
_CHUNK_BYTES = 2**16


@dataclass(frozen=True)
class PublicSet:
    web_folder: str
    #: By file name. The makers publish nothing stronger.
    md5: dict[str, str]
    credit: str


_EUROSAT_FOLDER = "https://zenodo.org/records/7711810/files"
_EUROSAT_CREDIT = (
    "EuroSAT is by Helber, Bischke, Dengel and Borth (2019). MIT licence; it contains Copernicus "
    "Sentinel data."
)
PUBLIC_SETS = {
    "eurosat": PublicSet(
        _EUROSAT_FOLDER, {"EuroSAT_RGB.zip": "f46e308c4d50d4bf32fedad2d3d62f3b"}, _EUROSAT_CREDIT
    ),
    "eurosat-ms": PublicSet(
        _EUROSAT_FOLDER, {"EuroSAT_MS.zip": "091174add3c8e680a49244acf185b9f0"}, _EUROSAT_CREDIT
    ),
    "cifar10": PublicSet(
        "https://www.cs.toronto.edu/~kriz",
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
        "CIFAR-10 is by Krizhevsky, Nair and Hinton (2009), who ask to be cited.",
    ),
    "mnist": PublicSet(
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
        "MNIST is by LeCun, Cortes and Burges (1998).",
    ),
}


def download_set(name: str, folder: Path, mirror: str | None) -> list[Path]:
    if name not in PUBLIC_SETS:
        raise InputError(
            f"There is no download called {name}.{suggest(name, PUBLIC_SETS)} "
            f"Choose from: {', '.join(PUBLIC_SETS)}."
        )
    if mirror is not None and not mirror.startswith(("http://", "https://")):
        raise InputError(f"--mirror takes an http:// or https:// address, not {mirror!r}.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--to needs a folder, and {folder} is a file.")
    public = PUBLIC_SETS[name]
    folder.mkdir(parents=True, exist_ok=True)
    for file_name, md5 in public.md5.items():
        path = folder / file_name
        if not path.exists():
            _fetch(f"{(mirror or public.web_folder).rstrip('/')}/{file_name}", md5, path)
        elif _md5(path) == md5:
            say(f"{path} is here already.")
        else:
            raise InputError(f"{path} is not the official file. Move it, or choose another --to.")
    say(public.credit)
    return [folder / file_name for file_name in public.md5]


def _fetch(url: str, md5: str, path: Path) -> None:
    say(f"Fetching {url}")
    # Hidden, so that readers ignore what a power cut leaves behind.
    with TemporaryDirectory(dir=path.parent, prefix=".downloading-") as scratch:
        draft = Path(scratch, path.name)
        try:
            _copy(url, draft)
        except (OSError, HTTPException, ValueError) as error:
            is_unreachable = isinstance(error, URLError) and not isinstance(error, HTTPError)
            reason = getattr(error, "reason", error) if is_unreachable else error
            raise InputError(f"Cannot download {url}: {reason}. Nothing was kept.") from error
        if (found := _md5(draft)) != md5:
            raise InputError(f"{url} has the MD5 checksum {found}, not {md5}. Nothing was kept.")
        draft.rename(path)


def _copy(url: str, path: Path) -> None:
    with (
        urlopen(url, timeout=_TIMEOUT_S) as response,
        path.open("wb") as file,
        show_download(path.name) as progress,
    ):
        total = response.length
        while chunk := response.read(_CHUNK_BYTES):
            file.write(chunk)
            progress(file.tell(), total)
        if total is not None and file.tell() < total:
            raise ConnectionError(f"the connection closed after {file.tell():,} of {total:,} bytes")


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
