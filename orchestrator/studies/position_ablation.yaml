# SIM-PCSR, Table 3. Both of its modules move together; add model.sim_level=p3 to move PCSR alone.
#   python -m orchestrator.sweep position_ablation
# Cost: 12 trials. The block is far larger at P4 and P5, so read accuracy beside the parameters.
description: At which pyramid level does SIM-PCSR help?
seeds: 3
reference: baseline
margin: 0.5
arms:
  baseline:
    model: concat
  p3:
    model: {name: sim_pcsr, sim_level: p3, pcsr_level: p3}
  p4:
    model: {name: sim_pcsr, sim_level: p4, pcsr_level: p4}
  p5:
    model: {name: sim_pcsr, sim_level: p5, pcsr_level: p5}
