_target_: trainables.detectors.retinanet.RetinaNet
