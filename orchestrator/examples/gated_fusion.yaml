# The block in gated_fusion.py, against the baseline. `orchestrator copy gated_fusion` writes both, to start from.
#   python -m orchestrator.sweep gated_fusion.yaml
# Cost: 9 trials, of which position_ablation shares 3.
description: Does a gate beat concatenation, and does it need to see its neighbours?
seeds: 3
reference: baseline
margin: 0.5
arms:
  baseline:
    model: concat
  gated:
    model: {_target_: gated_fusion.GatedFusion}
  pointwise:
    model: {_target_: gated_fusion.GatedFusion, kernel: 1}
