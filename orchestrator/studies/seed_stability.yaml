# SIM-PCSR, Tables 5 and 6.
#   python -m orchestrator.sweep seed_stability
# Cost: 10 trials, of which position_ablation shares 6.
description: Does SIM-PCSR's gain hold over five seeds?
seeds: 5
reference: baseline
margin: 0.5
arms:
  baseline:
    model: concat
  full:
    model: sim_pcsr
