# CEFD-DAF, Table 3. Each arm adds one step to the arm before it, but CEFD takes the Sobel channels' place.
#   python -m orchestrator.sweep cefd_ablation
# Cost: 18 trials, of which position_ablation shares 3.
description: What does each step of CEFD-DAF add?
seeds: 3
margin: 0.5
cumulative:
  baseline:
    model: concat
  sobel:
    model: {name: cefd_daf, sobel: true, cefd: false, daf: false, edge_loss: false}
  cefd:
    model: {sobel: false, cefd: true}
  daf:
    model.daf: true
  edge_loss:
    model.edge_loss: true
  robust:
    train.robust: true
