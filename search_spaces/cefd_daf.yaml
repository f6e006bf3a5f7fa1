# CEFD-DAF's settings.
model.temperature:
  low: 0.1
  high: 10
  log: true
  when: {model.daf: true}
  reason: A decade each side of the plain softmax, from nearly picking one modality to nearly averaging the two.
model.edge_weight:
  low: 0.01
  high: 10
  log: true
  when: {model.cefd: true, model.edge_loss: true}
  reason: From next to no edge loss to more than the box loss's weight of 7.5. The paper chooses 0.5.
