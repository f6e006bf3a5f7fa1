# @package _global_
# Synthetic scenes, with a protocol of 195 steps that is sized for a laptop. It is set for little noise between seeds,
# so that three of them settle a large difference.
data:
  _target_: trainables.data.readers.demo.Demo
model:
  scale: n
  weights: none
train:
  imgsz: 64
  epochs: 5
  batch: 8
  accumulate: 1
  precision: fp32
  optimizer: adamw
  lr: 0.003
  lrf: 0.01
  momentum: 0.7
  warmup_epochs: 0.25
  close_mosaic: 4
  scale: 0.1
  # With jitter, a blank scene at the test's brightness is rare in training. Batch norm's statistics then miss it, and
  # some seeds see objects all over it.
  hsv_v: 0
