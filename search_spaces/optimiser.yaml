# What every detector has, and what a fair comparison tunes for each of them.
train.lr:
  low: 0.0001
  high: 0.03
  log: true
  reason: From a decade under AdamW's usual 0.001 to three times SGD's usual 0.01.
train.weight_decay:
  low: 0.00001
  high: 0.1
  log: true
  reason: SGD's usual value is 0.0005. AdamW's decay is not adaptive, and usually lies between 0.01 and 0.1.
