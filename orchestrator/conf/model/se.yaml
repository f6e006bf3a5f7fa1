_target_: trainables.detectors.se.Se
