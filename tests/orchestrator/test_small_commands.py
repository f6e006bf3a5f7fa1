import pytest

from tests.support.peer import write_checkpoint


def test_studies_lists_each_study_with_its_arms(command):
    out = command("studies", with_json=False).out
    assert all(name in out for name in ("position_ablation", "module_ablation", "seed_stability", "modality"))
    assert "arms: baseline, full; 5 seeds" in out


@pytest.mark.integration
def test_inspect_assumes_the_papers_setting(command):
    counts = command("inspect", "model=rgb").json
    assert counts["parameters"] == pytest.approx(11.138e6, abs=1e3)
    assert counts["gflops"] == pytest.approx(28.7, rel=0.03)
    assert counts["latency_ms"] > 0


def test_inspect_takes_a_datasets_classes_and_shows_how_weights_fit(command, tmp_path):
    weights = write_checkpoint(tmp_path / "w.pt")
    finished = command("inspect", "data=vedai", "model.scale=n", "train.imgsz=64", f"model.weights={weights}")
    assert "9 classes" in finished.out
    assert "rgb 162, ir 162" in finished.out


def test_inspect_refuses_a_setting_that_the_model_lacks(command):
    refused = command("inspect", "model=concat", "model.window=4")
    assert (refused.status, refused.out, refused.json) == (2, "", None)
    assert refused.err.startswith("error: model.window ")
    assert "model=concat has no such setting" in refused.err
    assert "scale" in refused.err  # among the settings that it has


def test_json_inside_a_jobs_working_directory_is_refused(command, workspace, monkeypatch):
    (directory := workspace.folder / "runtime_resources/working_dir_files/_ray_pkg_1").mkdir(parents=True)
    monkeypatch.chdir(directory)
    refused = command("sweep", "modality", "--plan", "--json", "out.json", with_json=False)
    assert refused.status == 2
    assert "--json out.json is inside the job's working directory" in refused.err


def test_ui_without_a_study_says_so(command):
    finished = command("ui", with_json=False)
    assert finished.status == 2
    assert "holds no study" in finished.err


@pytest.mark.integration
def test_a_closed_pipe_gives_no_traceback(workspace):
    process = workspace.start("studies", module="orchestrator")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 1)
