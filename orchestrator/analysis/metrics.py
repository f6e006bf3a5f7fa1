"""The metrics that a study can be judged on."""

import re
import unicodedata

LABELS = {
    "map": "mAP50:95",
    "map50": "mAP50",
    **{f"map_{size}": f"mAP50:95 {size}" for size in ("small", "medium", "large")},
    **{f"map50_{size}": f"mAP50 {size}" for size in ("small", "medium", "large")},
    "miss_rate": "miss rate",
    "miss_rate_at_0_1": "miss rate at 0.1 FPPI",
}
ABOUT_ZERO = 1.0  # in percent


def metric_named(text: str) -> str:
    """The field name for a metric as people write it, such as mAP@0.5:0.95 or Miss rate (%). Other text is kept."""
    names = {normalize_title(spelling): metric for metric, label in LABELS.items() for spelling in (metric, label)}
    names |= {
        "map05095": "map",
        "map595": "map",
        "map05": "map50",
        "map5": "map50",
    }
    names |= dict.fromkeys(("mr", "mr2", "lamr"), "miss_rate")
    return names.get(normalize_title(text), text)


def normalize_title(title: str) -> str:
    """Keep the letters and digits, in lower case. Ultralytics writes `metrics/mAP50-95(B)`."""
    return re.sub(r"^metrics/|\(b\)|[^\w±∆]|_", "", unicodedata.normalize("NFKC", title).lower())


def metric_label(metric: str) -> str:
    """`map[car]` is `map` for one class or robustness test."""
    name, bracket, part = metric.partition("[")
    return f"{LABELS[name]}, {part.removesuffix(']')}" if bracket and name in LABELS else LABELS.get(metric, metric)


def is_miss_rate(metric: str) -> bool:
    return metric.startswith("miss_rate")


def is_about_zero(metric: str, percent: float) -> bool:
    """Whether a detector with this score finds next to nothing."""
    return metric in LABELS and (100 - percent if is_miss_rate(metric) else percent) < ABOUT_ZERO
