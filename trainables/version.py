"""The package's version. It is stored with each trial, and is no part of a trial's key."""

__version__ = "0.2.0"
