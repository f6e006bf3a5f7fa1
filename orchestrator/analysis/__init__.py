"""Intervals, tests and verdicts, as pure functions. docs/verdicts.md states the rules."""
