_target_: trainables.detectors.single_stream.Rgb
