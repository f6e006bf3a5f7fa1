"""How built-in code enters the keys of trials, evaluations and caches. docs/architecture.md has the rules."""
