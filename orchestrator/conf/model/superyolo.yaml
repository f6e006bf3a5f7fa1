_target_: trainables.detectors.superyolo.SuperYolo
