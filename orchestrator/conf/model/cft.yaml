_target_: trainables.detectors.cft.Cft
