_target_: trainables.detectors.yolov5.Yolov5
