"""Run a study: train the trials that the store lacks, and print each arm's scores. The same command resumes it."""

import argparse

from orchestrator import api
from orchestrator.commands.options import add_json, add_overrides, write_json
from orchestrator.outcome import RunInterrupted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY", help="a name from `orchestrator studies`, or a YAML file")
    add_overrides(parser, "data=llvip data.root=PATH seeds=5")
    parser.add_argument("--plan", action="store_true", help="show what would train and what is reused; change nothing")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        outcome = (api.plan if arguments.plan else api.run)(arguments.study, *arguments.overrides)
    except RunInterrupted as interrupt:
        outcome = interrupt.outcome
    write_json(arguments.json, outcome.summary)
    return 0 if outcome.succeeded else 1
