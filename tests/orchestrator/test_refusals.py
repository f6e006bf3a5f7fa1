"""Bad input exits 2 with one message that names the cause, and leaves no trace."""

import http.server
import threading
from functools import partial

import pytest

from tests.support.peer import write_checkpoint

SMALL = ["data.train_pairs=8", "data.test_pairs=2"]


def assert_refused(finished, workspace, *words):
    assert finished.status == 2
    assert len(finished.err.splitlines()) == 1
    assert all(word in finished.err for word in words), finished.err
    assert not workspace.store.exists()


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("train.epohcs=1", ["train.epohcs", "Did you mean train.epochs?"]),
        ("+train.epohcs=1", ["train.epohcs", "Did you mean train.epochs?"]),
        ("++trian.epochs=1", ["trian.epochs", "Did you mean train.epochs?"]),
        ("train.epochs=abc", ["train.epochs=abc", "integer"]),
        ("train.epochs=", ["train.epochs="]),
        ("train.epochs", ["key=value"]),
        ("~train.epochs=1", ["key=value"]),
        ("train=1", ["train", "not a setting"]),
        ("train.batch=0", ["train.batch=0", "greater than or equal to 1"]),
        ("train.imgsz=100", ["train.imgsz=100", "multiple of 32"]),
        ("train.lr=nan", ["train.lr=nan", "finite"]),
        ("train.lr=0.1,0.2", ["train.lr=0.1,0.2"]),
        ("train.optimizer=lion", ["train.optimizer=lion", "adamw"]),
        ("train.patience=5 data.val_fraction=0", ["train.patience", "used by no arm"]),
        ("arms=[p7]", ["p7", "baseline, p3, p4, p5"]),
        ("arms=[]", ["arms=[]"]),
        ("arms=[p3", ["arms=[p3", "YAML"]),
        ("seeds=0", ["seeds=0", "count"]),
        ("seeds=many", ["seeds=many"]),
        ("seeds=1000000000", ["seeds=1000000000", "1000"]),
        ("seeds=[1,1]", ["seeds=[1,1]", "repeated"]),
        ("model.temperature=2", ["model.temperature", "used by no arm"]),
        ("model._target_=os.system", ["model._target_"]),
        ("model.window=4 arms=[baseline]", ["model.window", "used by no arm"]),
        ("model.window=4 model.wr=false", ["model.window", "switch off"]),
        ("model.topk_final=1.5", ["model.topk_final=1.5"]),
        ("model=detr", ["model=detr", "sim_pcsr"]),
        ("model=rgb", ["model", "'baseline' and 'p3' the same"]),
        ("model.sim_level=p3 model.pcsr_level=p3", ["model.sim_level", "'p3' and 'p4' the same"]),
        ("model.ti=false model.rsp=false model.wr=false arms=[baseline,p4]", ["'baseline' and 'p4' the same"]),
        ("data=llvip", ["data.root is not set"]),
        ("data=llvip data.root=nowhere", ["data.root=nowhere"]),
        ("data.root=.", ["data.root", "data=demo"]),
        ("data=vedai data.root=. data.fold=11", ["data.fold=11"]),
        ("model.weights=missing.pt", ["model.weights", "missing.pt"]),
        ("resources.gpus=1000", ["resources.gpus=1000", "No node can ever offer"]),
        ("resources.cpus=100000", ["resources.cpus=100000", "No node can ever offer"]),
        ("store=/dev/null/results", ["store=/dev/null/results"]),
        ("mlflow.uri=mlruns", ["mlflow.uri"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_overrides(command, workspace, overrides, words):
    assert_refused(command("sweep", "position_ablation", *overrides.split()), workspace, *words)


@pytest.mark.parametrize(
    ("override", "hint"),
    [
        ("epochs=100", "Use train.epochs."),
        ("imgsz=640", "Use train.imgsz."),
        ("model.epochs=100", "Use train.epochs."),
        ("train.weights=none", "Use model.weights."),
        ("scale=n", "Use model.scale or train.scale."),
        ("epoch=100", "Did you mean train.epochs?"),
        ("lr0=0.01", "Use train.lr."),
        ("batch-size=16", "Use train.batch."),
        ("seed=42", "such as seeds=[42]."),
        ("train.cos_lr=true", "The schedule is always cosine. Remove it."),
        ("train.multi_scale=0.5", "multi_scale is not supported. Remove it."),
        ("train.dropout=0.1", "dropout is not supported. Remove it."),
    ],
)
def test_a_misplaced_or_ultralytics_setting_gets_one_remedy(command, workspace, override, hint):
    finished = command("sweep", "position_ablation", override)
    assert_refused(finished, workspace, override.partition("=")[0])
    assert finished.err.rstrip().endswith(hint)


@pytest.mark.parametrize(
    "override", ["metric=map75", "metric=miss_rate_day", "model=yolov8", "train.ema=true", "train.min_lr=0", "foo=1"]
)
def test_an_unknown_name_is_not_answered_with_a_different_one(command, workspace, override):
    finished = command("sweep", "position_ablation", override)
    assert_refused(finished, workspace, override.partition("=")[0])
    assert "Did you mean" not in finished.err
    assert len(finished.err) < 400


def test_an_unknown_study(command, workspace):
    assert_refused(command("sweep", "postion_ablation"), workspace, "postion_ablation", "position_ablation?")


def test_a_json_path_that_cannot_be_written(command, workspace):
    assert_refused(command("sweep", "modality", "--json", ".", with_json=False), workspace, "--json")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["has no arms"]),
        ("arms: [a, b]", ["has no arms"]),
        ("arms:\n  a: concat", ["arm 'a'", "model: concat"]),
        ("arms:\n  a: {model: rgb}\n  a: {model: ir}", ["line 3", "'a' appears twice"]),
        ("arms:\n\ta: {model: rgb}", ["line 2", "YAML"]),
        ("seed: 3\narms: {a: }", ["seed in mine.yaml", "seeds?"]),
        ("arms: {a: {seeds: 2}}", ["seeds in arm 'a'"]),
        ("arms: {a: {model: concat, model.window: 4}, b: {model: sim_pcsr}}", ["model.window in arm 'a'"]),
        ("model.window: 4\narms: {a: {model: concat}}", ["model.window in mine.yaml", "used by no arm"]),
        ("arms: {a: {train.lr: 1, train: {lr: 2}}}", ["train.lr is set twice"]),
        ("arms: {a: {train.batch: -1}}", ["train.batch=-1 in arm 'a' of mine.yaml"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_study_files(command, workspace, text, words):
    (workspace.folder / "mine.yaml").write_text(text)
    assert_refused(command("sweep", "mine.yaml"), workspace, *words)


def test_a_typo_in_the_site_file(command, workspace, monkeypatch):
    (workspace.folder / "site.yaml").write_text("model.scael: n")
    monkeypatch.setenv("ORCHESTRATOR_SITE", "site.yaml")
    assert_refused(command("sweep", "modality"), workspace, "site file", "model.scale?")


def test_a_store_of_a_newer_format(command, workspace):
    workspace.store.mkdir()
    (workspace.store / "store.json").write_text('{"format": 99}')
    finished = command("sweep", "modality")
    assert finished.status == 2
    assert "format 99" in finished.err


def test_weights_of_another_scale(command, workspace):
    weights = write_checkpoint(workspace.folder / "small.pt")
    finished = command("sweep", "modality", *SMALL, f"model.weights={weights}", "model.scale=s")
    assert_refused(finished, workspace, "model.weights do not fit", "model.scale")


@pytest.fixture
def server(workspace):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=workspace.folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.integration
def test_weights_that_a_server_does_not_have(command, workspace, server):
    finished = command("sweep", "modality", *SMALL, f"model.weights={server}/yolov8n.pt")
    assert_refused(finished, workspace, "model.weights", "404")


@pytest.mark.integration
def test_a_download_is_kept_only_if_it_is_a_checkpoint(command, workspace, server, plan):
    served, overrides = workspace.folder / "w.pt", [*SMALL, f"model.weights={server}/w.pt"]
    served.write_text("<html>Please log in</html>")
    assert_refused(command("sweep", "modality", *overrides), workspace, "model.weights", "not a checkpoint")
    write_checkpoint(served)
    keys = plan("modality", *overrides).by_trial("key")
    served.unlink()
    assert plan("modality", *overrides).by_trial("key") == keys
