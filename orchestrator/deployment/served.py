"""What an exported MLflow model runs. It needs no store: its folder has the card, the weights and the user's code."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from mlflow.exceptions import MlflowException

from orchestrator.deployment.rebuilding import StoredCode, rebuild
from trainables.errors import InputError
from trainables.evaluation.examples import SHOWN_CONFIDENCE
from trainables.inference.card import Card
from trainables.inference.pairs import read_pair
from trainables.inference.trained import TrainedDetector, check_confidence
from trainables.tensors import as_safetensors, load_tensors

CARD, WEIGHTS, CODE = "card.json", "weights.safetensors", "code"


def save_detector(detector: TrainedDetector, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(as_safetensors(detector.network.state_dict()))
    (folder / CARD).write_text(detector.card.model_dump_json(indent=1), encoding="utf-8")
    StoredCode(detector.code).write(folder / CODE)


class ServedDetector:
    def __init__(self, folder: Path) -> None:
        card = Card.model_validate_json((folder / CARD).read_bytes())
        sources = (path for path in (folder / CODE).rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        code = StoredCode({path.relative_to(folder / CODE).as_posix(): path.read_bytes() for path in sources})
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        _, network = rebuild(
            card.provenance.settings, code, len(card.classes), load_tensors(folder / WEIGHTS)[0], device
        )
        self.detector = TrainedDetector(card, network, device, code.running, code.files)

    def predict(
        self, model_input: Mapping[str, Iterable[bytes]], params: dict[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        """The columns `rgb` and `ir` hold image files' bytes. Each row gets one answer."""
        try:
            return self._answers(model_input, (params or {}).get("confidence", SHOWN_CONFIDENCE))
        except InputError as error:  # the server hides the message of any other kind
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _answers(self, model_input: Mapping[str, Iterable[bytes]], confidence: float) -> list[dict[str, Any]]:
        check_confidence(confidence)
        card = self.detector.card
        # Never as paths, or a request could read the server's files.
        images = zip(map(bytes, model_input["rgb"]), map(bytes, model_input["ir"]), strict=True)
        pairs = (read_pair(f"row {row}", *own, card.preprocessing) for row, own in enumerate(images))
        return [
            {"boxes": [box._asdict() for box in boxes if box.score >= confidence], "synthetic": card.synthetic}
            for _, boxes in self.detector.detect(pairs)
        ]


def _load_pyfunc(data_path: str) -> ServedDetector:
    """MLflow calls this by its name."""
    return ServedDetector(Path(data_path))
