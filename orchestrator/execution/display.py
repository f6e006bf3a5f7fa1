"""Showing progress: live bars on a terminal, and plain lines in a job's log."""

from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn


class Display:
    def __init__(self, name: str) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            console=self._console,
            transient=True,
        )
        self._standing = "starting"
        self._overall = self._bars.add_task(name, total=1, note=self._standing)
        self._tasks: dict[str, TaskID] = {}

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def overall(self, share_done: float, standing: str) -> None:
        self._standing = standing
        self._bars.update(self._overall, completed=share_done, note=standing)

    def running(self, label: str, epoch: int, epochs: int, scores: str) -> None:
        note = f"epoch {epoch}/{epochs}{scores}"
        if label not in self._tasks:
            self._tasks[label] = self._bars.add_task(label, total=epochs, note=note)
        self._bars.update(self._tasks[label], completed=epoch, note=note)
        if not self._console.is_terminal:
            self.line(label, note)

    def ended(self, label: str, outcome: str) -> None:
        if label in self._tasks:
            self._bars.remove_task(self._tasks.pop(label))
        self.line(label, outcome)

    def line(self, label: str, text: str) -> None:
        self._console.print(f"[{self._standing}] {label}: {text}")
