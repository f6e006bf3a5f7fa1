# CEFD-DAF, Table 5. The paper chooses 0.5; the other values are ours.
#   python -m orchestrator.sweep edge_weight_sweep
# Cost: 18 trials, of which cefd_ablation shares 6.
description: How much should the edge loss weigh?
seeds: 3
reference: edge_weight=0
margin: 0.5
model: cefd_daf
sweep:
  model.edge_weight: [0, 0.1, 0.25, 0.5, 1, 2]
