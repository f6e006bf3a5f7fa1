_target_: trainables.detectors.cbam.Cbam
