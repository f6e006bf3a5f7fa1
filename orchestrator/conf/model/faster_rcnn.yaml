_target_: trainables.detectors.faster_rcnn.FasterRcnn
