_target_: trainables.data.readers.coco.Coco
