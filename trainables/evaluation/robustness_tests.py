"""The robustness tests' names and strengths. docs/metrics.md explains them."""

SEVERITIES = {
    "night": (0.3, 0.15, 0.05),  # the share of visible light that is left
    "noise": (0.05, 0.1, 0.2),  # the standard deviation, of a range of 1
    "haze": (0.4, 0.6, 0.8),  # the share of the visible image that is hidden
    "blur": (5.0, 9.0, 15.0),  # the motion, in the source image's pixels
}

# By name: the fault, and its strength.
TESTS: dict[str, tuple[str, float]] = {
    **{
        f"{fault}_{severity}": (fault, strength)
        for fault, strengths in SEVERITIES.items()
        for severity, strength in enumerate(strengths, start=1)
    },
    "thermal_dropout": ("ir", 1.0),
    "visible_dropout": ("rgb", 1.0),
    "shift_8px": ("shift", 8.0),
}
