"""Count a detector's parameters and GFLOPs, and time it. Without `data`, at scale s and 640 px with five classes."""

import argparse

from orchestrator.commands.options import add_json, add_overrides, write_json
from trainables.errors import InputError

PAPER_CLASSES = 5  # DroneVehicle's


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser, "model=sim_pcsr model.scale=n")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from orchestrator.planning.arms import resolve_arm
    from orchestrator.planning.knobs import check_spelling, check_used
    from orchestrator.planning.layers import Layer, command_line_layer
    from orchestrator.planning.run_settings import Locations
    from orchestrator.planning.user_sources import clear_import_cache

    clear_import_cache()
    given = command_line_layer(arguments.overrides)
    check_spelling(given, Locations.names(), with_spaces=False)
    has_data = "data.name" in given.values
    paper = Layer("the paper", {"model.scale": "s", "train.imgsz": 640})
    arm, *others = resolve_arm([given] if has_data else [paper, given])
    if others:
        raise InputError("inspect takes one dataset.")
    check_used(given, [arm])

    import torch

    from orchestrator.planning.preflight import check_user_model
    from orchestrator.planning.tracing import trace_model
    from orchestrator.planning.weights import fetch_pretrained, weights_source
    from orchestrator.report.columns import format_columns
    from trainables.detectors.user_model import UserModel, activate_user_code
    from trainables.devices import choose_device, place
    from trainables.evaluation.complexity import measure_complexity
    from trainables.evaluation.latency import time_detectors

    classes = len(arm.data.class_names()) if has_data else PAPER_CLASSES
    model = trace_model(arm.model, classes, arm.train.imgsz)
    if isinstance(model, UserModel):
        check_user_model(model, classes, arm.train, ())
    with activate_user_code(model):
        detector = model.build(classes, seed=0)
        print(f"{arm.model_name} at scale {model.scale}, {arm.train.imgsz} px, {classes} classes")
        # Weights change no count, so they are fetched only when named: then this shows how they fit.
        if "model.weights" in given.values and (source := weights_source(model)):
            print(f"Pretrained weights: {detector.load_pretrained(fetch_pretrained(source).tensors)}")

        device = choose_device(gpu=torch.cuda.is_available())
        complexity = measure_complexity(place(detector, device), arm.train.imgsz, device)
        timing = time_detectors({arm.model_name: (detector, arm.train.imgsz)}, device)
    latency_ms, busy = timing.milliseconds[arm.model_name], "" if timing.idle else "; something else was using it"
    rows = [
        ("parameters", f"{complexity.parameters:,}"),
        ("GFLOPs", f"{complexity.gflops:.4g} in convolutions and linear layers, {complexity.gflops_total:.4g} in all"),
        ("latency", f"{latency_ms:.1f} ms a pair in fp32 ({timing.device}{busy})"),
    ]
    print(format_columns(rows))
    write_json(arguments.json, complexity.model_dump() | {"latency_ms": latency_ms, "device": timing.device})
    return 0
