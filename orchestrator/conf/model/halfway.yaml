_target_: trainables.detectors.halfway.Halfway
