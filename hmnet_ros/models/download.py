"""Downloads a published checkpoint."""

from __future__ import annotations

import http.client
import re
import shutil
import sys
import urllib.request
from pathlib import Path

from tqdm import tqdm

from hmnet_ros.common.files import written_whole
from hmnet_ros.common.tasks import TASKS
from hmnet_ros.errors import ModelError
from hmnet_ros.models.catalogue import LICENCE
from hmnet_ros.models.hmnet import HMNet, ModelSpec
from hmnet_ros.models.hmnet.convert import load_published
from hmnet_ros.models.weights import read_state_dict

_TIMEOUT_S = 10


def download(url: str, path: Path, spec: ModelSpec) -> HMNet:
    """Only a file that loads enters the cache."""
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
            return _load_download(partial, spec)
    except (OSError, ValueError, http.client.HTTPException, ModelError) as error:
        raise ModelError(
            f"cannot download {url} into {path.parent} ({error}): put the file there yourself, "
            f"set HMNET_CACHE to another folder, "
            f"or use the bundled {TASKS[spec.task].bundled_model}"
        ) from error


def _load_download(path: Path, spec: ModelSpec) -> HMNet:
    """The file is about to be deleted, so the error says all that could be learnt from it."""
    try:
        return load_published(read_state_dict(path), path, spec)
    except ModelError as error:
        with path.open("rb") as file:
            start = file.read(40)
        cause = str(error).replace(str(path), "it")
        if error.__cause__:
            # torch wraps its one sentence of fact in advice to run the file's code.
            fact = str(error.__cause__).rpartition("WeightsUnpickler error:")[2].strip()
            cause += ": " + re.split(r"\. |\n", fact)[0]
        raise ModelError(
            f"what arrived is not that checkpoint: its {path.stat().st_size} bytes "
            f"start with {start!r}, and {cause}"
        ) from error
