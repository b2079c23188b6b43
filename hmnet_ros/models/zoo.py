"""Finds a model by name or path, and downloads the published ones on first use."""

from __future__ import annotations

import http.client
import os
import shutil
import sys
import urllib.request
from pathlib import Path

from tqdm import tqdm

from hmnet_ros.errors import ModelError
from hmnet_ros.files import written_whole
from hmnet_ros.models.hmnet import HMNet
from hmnet_ros.models.published import LICENCE, PUBLISHED, RELEASE_URL, Published, load_published
from hmnet_ros.models.weights import load_weights

BUNDLED = {"det-nano": Path(__file__).parent / "bundled" / "det-nano.safetensors"}
_TIMEOUT_S = 20


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hmnet_ros"
    return Path(os.environ.get("HMNET_CACHE") or default)


def load_model(model: str | os.PathLike[str], sensor: tuple[int, int] | None = None) -> HMNet:
    """A fresh copy of a model, by its name in the zoo or by its path.

    A file in the published format does not say which grid its initial memory has. It is taken to
    be that of ``sensor`` (width, height) if the cells number the same, and else the published one.

    Raises:
        ModelError: If it cannot be had. No other model is ever used instead.
    """
    name = os.fspath(model)
    if name in BUNDLED:
        return load_weights(BUNDLED[name])
    if name in PUBLISHED:
        published = PUBLISHED[name]
        path = cache_folder() / published.file_name
        return (
            load_published(path, published.spec, sensor)
            if path.exists()
            else _download(published, path)
        )
    path = Path(name).expanduser()
    if not path.is_file():
        names = ", ".join([*BUNDLED, *PUBLISHED])
        raise ModelError(f"the model {name!r} is neither a file nor one of {names}")
    if path.suffix == ".safetensors":
        return load_weights(path)
    for published in PUBLISHED.values():
        if published.file_name == path.name:
            return load_published(path, published.spec, sensor)
    raise ModelError(
        f"cannot tell which model {path} is: it must be a .safetensors file from `hmnet train`, "
        "or keep its published name, such as gen1_hmnet_B1_tbptt.pth"
    )


def _download(published: Published, path: Path) -> HMNet:
    """Only a file that loads enters the cache."""
    url = f"{os.environ.get('HMNET_MODEL_URL') or RELEASE_URL}/{published.file_name}"
    try:
        with written_whole(path) as partial:
            with (
                urllib.request.urlopen(url, timeout=_TIMEOUT_S) as response,
                partial.open("wb") as file,
            ):
                print(f"Downloading {url}. Licence: {LICENCE}.", file=sys.stderr)
                size = int(response.headers.get("Content-Length", 0))
                with tqdm.wrapattr(file, "write", total=size or None, desc=path.name) as counted:
                    shutil.copyfileobj(response, counted)
                if file.tell() < size:
                    raise OSError(f"it ended after {file.tell()} of {size} bytes")
            return load_published(partial, published.spec)
    except (OSError, ValueError, http.client.HTTPException, ModelError) as error:
        cause = "what arrived is not that checkpoint" if isinstance(error, ModelError) else error
        raise ModelError(
            f"cannot download {url} into {path.parent} ({cause}): put the file there yourself, "
            "set HMNET_CACHE to another folder, or use the bundled det-nano"
        ) from error
