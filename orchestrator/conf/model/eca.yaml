_target_: trainables.detectors.eca.Eca
