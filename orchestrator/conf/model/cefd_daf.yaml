_target_: trainables.detectors.cefd_daf.CefdDaf
