_target_: trainables.data.readers.yolo.Yolo
