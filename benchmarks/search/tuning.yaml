# The table on which our defaults were chosen. A trial takes 160 steps, and validates every ten.
model: ir
data.train_pairs: 128
data.val_fraction: 0.375
train: {epochs: 16, warmup_epochs: 2, close_mosaic: 6, lr: 0.002, lrf: 0.1, momentum: 0.9, scale: 0.25, hsv_v: 0.4}
search:
  space: optimiser
  train.momentum: {low: 0.5, high: 0.98}
  train.mosaic: {low: 0.05, high: 1}
