_target_: trainables.detectors.concat.Concat
