_target_: trainables.detectors.dynamic.Dynamic
