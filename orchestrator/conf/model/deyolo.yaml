_target_: trainables.detectors.deyolo.Deyolo
