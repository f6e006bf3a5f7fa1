"""A detector as an MLflow model, and how far that model, in a new process, is from the detector."""

import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import torch
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array, DataType, Object, Property

import orchestrator
import trainables
from orchestrator.deployment import served
from orchestrator.deployment.requirements import requirements_of
from trainables.data.dataset import Pair
from trainables.data.images import read_source
from trainables.evaluation.examples import SHOWN_CONFIDENCE
from trainables.evaluation.predict import CONFIDENCE
from trainables.inference.agreement import Agreement, MismatchError
from trainables.inference.quiet import quiet_libraries
from trainables.inference.trained import Box, TrainedDetector
from trainables.numerics.identifiers import get_import_path

COLUMNS = ["rgb", "ir"]
TYPES = {float: DataType.double, int: DataType.long, str: DataType.string}


def write_mlflow(detector: TrainedDetector, path: Path, example: Pair) -> None:
    """It carries today's source of this project, so an upgrade cannot change it, and it holds no pickle."""
    box = Object([Property(name, TYPES[kind]) for name, kind in Box.__annotations__.items()])
    signature = ModelSignature(
        Schema([ColSpec("binary", name) for name in COLUMNS]),
        Schema([ColSpec(Array(box), "boxes"), ColSpec("boolean", "synthetic")]),
        ParamSchema([ParamSpec("confidence", "double", SHOWN_CONFIDENCE)]),
    )
    target = get_import_path(detector.card.provenance.settings["model._target_"]).rpartition(".")[0]
    with tempfile.TemporaryDirectory() as scratch, quiet_libraries():
        served.save_detector(detector, data := Path(scratch, "detector"))
        packages = [
            shutil.copytree(own.__path__[0], Path(scratch, own.__name__), ignore=shutil.ignore_patterns("__pycache__"))
            for own in (orchestrator, trainables)
        ]
        mlflow.pyfunc.save_model(
            path,
            loader_module=served.__name__,
            data_path=str(data),
            code_paths=list(map(str, packages)),
            signature=signature,
            input_example=pd.DataFrame([_files(example)], columns=COLUMNS),
            pip_requirements=requirements_of([served.__name__, *([] if detector.code else [target])], detector.code),
            metadata={"description": detector.card.title, **detector.card.model_dump(mode="json")},
            uv_project_path=scratch,  # or MLflow would pack the lock file of whichever project the user is in
        )


def compare_mlflow(detector: TrainedDetector, path: Path, pairs: Sequence[Pair]) -> Agreement:
    """Through MLflow's command, on the JSON that its server takes."""
    rows = [[base64.b64encode(content).decode() for content in _files(pair)] for pair in pairs]
    request = {"dataframe_split": {"columns": COLUMNS, "data": rows}, "params": {"confidence": CONFIDENCE}}
    alike = {
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "in.json").write_text(json.dumps(request))
        arguments = ["models", "predict", "-m", str(path), "-i", "in.json", "-o", "out.json", "--env-manager", "local"]
        command = [sys.executable, "-m", "mlflow", *arguments]
        ended = subprocess.run(command, cwd=scratch, env=os.environ | alike, capture_output=True, text=True)
        if ended.returncode:
            last_line = ended.stderr.strip().rpartition("\n")[2][:400]
            raise MismatchError(f"it does not run in a new process ({last_line or f'status {ended.returncode}'})")
        answers = json.loads(Path(scratch, "out.json").read_bytes())["predictions"]
    classes = len(detector.card.classes)
    expected = [_table(boxes, classes) for _, boxes in detector.detect(pairs)]
    return Agreement.of(expected, [_table([Box(**box) for box in answer["boxes"]], classes) for answer in answers])


def _files(pair: Pair) -> list[bytes]:
    return [read_source(picture.source) for picture in (pair.rgb, pair.ir)]


def _table(boxes: Sequence[Box], classes: int) -> torch.Tensor:
    """With each score in its class's column, so that a wrong class shows as a wrong score."""
    rows = [[*box[:4], *(box.score * (index == box.class_index) for index in range(classes))] for box in boxes]
    return torch.tensor(rows, dtype=torch.float64).reshape(-1, 4 + classes)
