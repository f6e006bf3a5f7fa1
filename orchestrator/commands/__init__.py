"""One module a command, each with `add_arguments(parser)` and `run(arguments)`. None imports torch until it runs."""
