"""`python -m orchestrator.sweep STUDY [key=value ...]`: the entry point of a Ray job."""

import sys

from orchestrator.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
