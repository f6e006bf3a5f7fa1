"""Search spaces: the built-in ones as YAML, what a space is, and its translation to Optuna."""
