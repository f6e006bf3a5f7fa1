"""What to write in place of an unknown setting: its full name, or our counterpart of an Ultralytics argument."""

from collections.abc import Collection

from orchestrator.planning.layers import find_misspelt_name

# Listing every dataset's and model's settings would import torch.
COMMON_KEYS = ("data.root", "data.fraction", "data.val_fraction", "model.scale", "model.weights")
SEEDS_HINT = "Did you mean seeds? It takes a count, or a list of seeds such as seeds=[42]."
# For the argument names of Ultralytics and YOLOv5.
ARGUMENT_HINTS = {
    "lr0": "Use train.lr.",
    "learning_rate": "Use train.lr.",
    "batch_size": "Use train.batch.",
    "img": "Use train.imgsz.",
    "img_size": "Use train.imgsz.",
    "amp": "Use train.precision: fp16, bf16 or fp32.",
    "nbs": "Use train.accumulate, which is nbs divided by train.batch.",
    "pretrained": "Use model.weights: official, a path or none.",
    "project": "Use store=PATH.",
    "seed": SEEDS_HINT,
    "device": "Choose GPUs with CUDA_VISIBLE_DEVICES, or CPUs with resources.gpus=0.",
    "workers": "Use resources.cpus, the number of threads of each trial.",
    "time": "resources.gpu_hours caps the time of the whole command.",
    "cos_lr": "The schedule is always cosine. Remove it.",
    "resume": "The same command always resumes. Remove it.",
    "cache": "Decoded images are always cached. Remove it.",
}
UNSUPPORTED_ARGUMENTS = frozenset(
    {"degrees", "shear", "perspective", "bgr", "mixup", "cutmix", "copy_paste", "auto_augment", "erasing"}
    | {"multi_scale", "rect", "single_cls", "classes", "freeze", "dropout", "label_smoothing", "box", "cls", "dfl"}
    | {"conf", "iou", "max_det", "agnostic_nms", "augment", "half", "val", "split", "deterministic", "task", "mode"}
    | {"name", "exist_ok", "save", "save_period", "save_json", "plots", "verbose", "profile"}
)


def suggest_setting(key: str, choices: Collection[str], other_keys: Collection[str] = ()) -> str:
    """Return the end of a message about the unknown `key`.

    `choices` are the valid keys that may be listed. `other_keys` are valid too, and are only ever suggested.
    """
    section, _, name = key.lower().replace("-", "_").rpartition(".")
    if section in ("", "train"):
        if name in ARGUMENT_HINTS:
            return ARGUMENT_HINTS[name]
        if name in UNSUPPORTED_ARGUMENTS:
            return f"Ultralytics' argument {name} is not supported. Remove it."
    valid_keys = sorted({*choices, *other_keys})
    keys_by_name: dict[str, list[str]] = {}
    for valid_key in valid_keys:
        keys_by_name.setdefault(valid_key.rpartition(".")[2], []).append(valid_key)
    if misspelt := find_misspelt_name(key, valid_keys):
        return f"Did you mean {misspelt}?"
    if name in keys_by_name:
        return f"Use {' or '.join(keys_by_name[name])}."
    if not section and (misspelt := find_misspelt_name(name, keys_by_name)):
        return f"Did you mean {' or '.join(keys_by_name[misspelt])}?"

    prefix = f"{key.partition('.')[0]}."
    if siblings := sorted(choice.removeprefix(prefix) for choice in choices if choice.startswith(prefix)):
        return f"{prefix}* has: {', '.join(siblings)}."
    groups = {"".join(choice.partition(".")[:2]).replace(".", ".*") for choice in valid_keys}
    return f"The settings are: {', '.join(sorted(groups))}."
