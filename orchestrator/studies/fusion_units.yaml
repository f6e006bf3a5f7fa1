# CEFD-DAF, Table 4. Only the unit differs: every arm keeps the baseline's C2f at P3, and DAF runs without CEFD.
#   python -m orchestrator.sweep fusion_units
# Cost: 18 trials, of which position_ablation shares 3.
description: Does DAF beat the standard attention units?
seeds: 3
reference: baseline
margin: 0.5
arms:
  baseline: {model: concat}
  se: {model: se}
  eca: {model: eca}
  cbam: {model: cbam}
  dynamic: {model: dynamic}
  daf: {model: {name: cefd_daf, cefd: false}}
