"""One worker, in this process. It spares Ray's start-up where a test is not about Ray."""

from contextlib import closing

from orchestrator.execution.workforce import Workforce
from trainables.worker import Worker


def run_here(_, dispatcher, templates, allocation):
    worker = Worker(templates)
    while job := dispatcher.start():
        with closing(worker.run(job)) as words:
            for word in words:
                if not dispatcher.heard(job, word):
                    worker.wind_up()
                if word.last:
                    break
        dispatcher.left(job)


def disable_ray(monkeypatch):
    monkeypatch.setattr(Workforce, "_run_jobs", run_here)


def disable_mlflow(monkeypatch):
    monkeypatch.setattr("orchestrator.tracking.background.BackgroundMirror._attempt", lambda *_, **__: None)


def disable_figures(monkeypatch):
    monkeypatch.setattr("orchestrator.report.figures.style.Plot.render", lambda _, *kinds: dict.fromkeys(kinds, b""))
    monkeypatch.setattr("orchestrator.report.page.example_plots", lambda *_: ())


def disable_forks(monkeypatch):
    """Check the user's code in this process: forking one of pytest's size takes a tenth of a second."""
    monkeypatch.setattr("orchestrator.planning.forking._is_child", True)


def without_ray_mlflow_or_figures(monkeypatch):
    disable_ray(monkeypatch)
    disable_mlflow(monkeypatch)
    disable_figures(monkeypatch)
