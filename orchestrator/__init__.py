"""What to run, running it, and what the results mean."""

import os

from trainables.version import __version__ as __version__

# MLflow reads this on import.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
