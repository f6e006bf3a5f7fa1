# SIM-PCSR, Table 2: top-k interaction (ti), residual transfer (rt), prefiltering (rsp), window refinement (wr).
#   python -m orchestrator.sweep module_ablation
# Cost: 18 trials, of which position_ablation shares 6.
description: Which of SIM-PCSR's four steps help?
seeds: 3
reference: baseline
margin: 0.5
arms:
  baseline:
    model: concat
  m1:
    model: {name: sim_pcsr, ti: true, rt: false, rsp: false, wr: false}
  m2:
    model: {name: sim_pcsr, ti: true, rt: true, rsp: false, wr: false}
  m3:
    model: {name: sim_pcsr, ti: true, rt: true, rsp: true, wr: false}
  m4:
    model: {name: sim_pcsr, ti: true, rt: true, rsp: false, wr: true}
  full:
    model: {name: sim_pcsr, ti: true, rt: true, rsp: true, wr: true}
