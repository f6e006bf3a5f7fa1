"""Getting the pretrained weights that `model.weights` names. Failing to is an error, never a start from scratch."""

import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import requests
from ultralytics.nn.tasks import torch_safe_load

from orchestrator.passwords import without_password
from trainables.detectors.detector import ULTRALYTICS_ASSETS, ModelSettings
from trainables.digests import digest
from trainables.errors import InputError
from trainables.files import cache_folder, replacing, writing_cache
from trainables.tensors import Tensors, digest_tensors, snapshot

OFFICIAL_NAME = re.compile(r"(yolov8[nsmlx]|yolov5[nsmlx]u)(\.pt)?", re.IGNORECASE)
TIMEOUT_SECONDS = 20
REMEDY = "Give the path of a weights file, or train from scratch with model.weights=none."


@dataclass(frozen=True)
class Pretrained:
    tensors: Tensors
    digest: str


def weights_source(model: ModelSettings) -> Path | str | None:
    """A file, a URL, or None for a start from scratch."""
    if model.weights.lower() == "none":
        return None
    if model.weights.lower().startswith(("http://", "https://")):
        return model.weights
    if "://" in model.weights:
        raise InputError(f"model.weights={without_password(model.weights)} is not an http(s) URL. {REMEDY}")
    if model.weights.lower() == "official":
        url = model.official_weights()
    elif official := OFFICIAL_NAME.fullmatch(model.weights):
        url = f"{ULTRALYTICS_ASSETS}/{official[1].lower()}.pt"
    else:
        return Path(model.weights).expanduser()
    # As in Ultralytics, a copy in the current folder comes first. That serves machines without the internet.
    copy = Path(url.rpartition("/")[2])
    return copy if copy.is_file() else url


def fetch_pretrained(source: Path | str) -> Pretrained:
    if isinstance(source, Path):
        return _read(source, shown=str(source))
    path = cache_folder() / "downloads" / f"{digest(source)[:32]}.pt"
    if path.exists():
        with suppress(InputError):  # a truncated download is fetched again
            return _read(path, shown=str(path))
    # Read before it is kept, so that an error page never stays in the cache.
    with writing_cache("the pretrained weights"), replacing(path) as partial:
        _download(source, partial)
        return _read(partial, shown=without_password(source))


def _download(url: str, path: Path) -> None:
    shown = without_password(url)
    try:
        with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
            response.raise_for_status()
            file.writelines(response.iter_content(1 << 20))
    except requests.HTTPError:
        raise InputError(f"model.weights: {shown} answered {response.status_code}. {REMEDY}") from None
    except (requests.RequestException, ValueError) as error:  # ValueError: a malformed host name or password
        raise InputError(f"model.weights: cannot download {shown} ({type(error).__name__}). {REMEDY}") from None


def _read(path: Path, shown: str) -> Pretrained:
    if not path.is_file():
        raise InputError(f"model.weights: there is no file {shown}. {REMEDY}")
    try:
        # Under a plain name: Ultralytics rewrites some names, and then asks GitHub for the file that it cannot find.
        with tempfile.TemporaryDirectory() as folder:
            checkpoint, _ = torch_safe_load(shutil.copyfile(path, Path(folder, "weights.pt")), safe_only=True)
        network = checkpoint.get("ema") or checkpoint.get("model")
        tensors = snapshot(checkpoint if network is None else network.float().state_dict())
    except Exception as error:  # a foreign file fails to unpickle in any number of ways
        raise InputError(
            f"model.weights: {shown} is not a checkpoint of Ultralytics' own layers, or a state dict "
            f"({type(error).__name__}). {REMEDY}"
        ) from None
    return Pretrained(tensors, digest_tensors(tensors))
