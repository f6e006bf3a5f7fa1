"""One trial of either side in a process of its own, without Ray: `python -m ... peer|ours TRIAL THREADS`.

It writes the test scores, and the time at which each epoch's steps ended.
"""

import json
import pickle
import sys
import time
from dataclasses import replace
from pathlib import Path

from trainables.memory import loading_libraries


def _peer(path: Path, _: int) -> dict[str, object]:
    from benchmarks.speed.peer.trial import PeerTrial

    trained: list[float] = []
    scores = PeerTrial.load(path).run(path.with_suffix(""), lambda: trained.append(time.time()))
    return {**scores, "trained": trained}


def _ours(path: Path, threads: int) -> dict[str, object]:
    with loading_libraries():  # as the Tune trainable does
        import torch

        from trainables.job import Job
        from trainables.worker import Worker, prepare_process

    prepare_process()
    trial = pickle.loads(path.read_bytes())
    trial.record.write_spec(trial.spec)  # as the driver does
    job = replace(Job.of("bare", trial), cpus=threads, gpus=int(torch.cuda.is_available()))
    for _ in Worker([trial]).run(job):
        pass
    state = trial.record.read_state()
    scores = trial.record.read_evaluation(trial.evaluation_keys["test"], state.weights_digest).scores.overall
    trained = [epoch.ended - epoch.validation_seconds for epoch in state.epochs]
    return {"map": scores["map"], "map50": scores["map50"], "trained": trained}


if __name__ == "__main__":
    side, trial_file, thread_count = sys.argv[1:]
    result = {"peer": _peer, "ours": _ours}[side](Path(trial_file), int(thread_count))
    Path(trial_file).with_suffix(".json").write_text(json.dumps(result))
