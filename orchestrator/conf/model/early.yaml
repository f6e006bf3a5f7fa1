_target_: trainables.detectors.early.Early
