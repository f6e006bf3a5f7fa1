# The table on which we report: what `tuned_comparison` searches for CEFD-DAF.
model: cefd_daf
data.train_pairs: 128
data.val_fraction: 0.375
train: {epochs: 16, warmup_epochs: 2, close_mosaic: 6, lr: 0.002, lrf: 0.1, momentum: 0.9, scale: 0.25, hsv_v: 0.4}
search:
  space: [optimiser, cefd_daf]
