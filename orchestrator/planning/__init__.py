"""From a study file and overrides to the trials that it needs."""
