_target_: trainables.detectors.icafusion.IcaFusion
