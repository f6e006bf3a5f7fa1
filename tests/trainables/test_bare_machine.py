import subprocess
import sys

import pytest

from tests.support.commands import SOURCE

SCRIPT = """
import sys
from pathlib import Path
sys.modules.update(dict.fromkeys("ray mlflow optuna hydra omegaconf boto3 hypothesis pycocotools".split()))
import tests.conftest, tests.trainables.test_cuda as cuda
trial = cuda.make_trial(Path(sys.argv[1]), cuda.load_dataset(cuda.Demo(train_pairs=8, test_pairs=2)), epochs=1)
print(cuda.epochs_told(trial))
"""


@pytest.mark.integration
def test_a_trial_and_the_cuda_tests_need_no_ray_mlflow_optuna_or_hydra(tmp_path):
    result = subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], cwd=SOURCE, capture_output=True, text=True)
    assert result.stdout.strip() == "[0, 1]", result.stderr
