# SIM-PCSR, Table 4. When training is over, the arms are timed together on a device that nothing else is using.
#   python -m orchestrator.sweep complexity
# Cost: 6 trials, all of which position_ablation shares.
description: What does SIM-PCSR's accuracy cost in parameters, GFLOPs and latency?
seeds: 3
reference: baseline
margin: 0.5
evaluate.latency: true
arms:
  baseline:
    model: concat
  full:
    model: sim_pcsr
