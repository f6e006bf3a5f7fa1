_target_: trainables.detectors.add.Add
