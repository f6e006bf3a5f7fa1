# The top-k shares, λ and the window, of which the paper says nothing.
#   python -m orchestrator.sweep search_sim_pcsr
# Cost: 20 trials, some of them pruned, and 6 to confirm, of which position_ablation shares 3.
description: Do other settings make SIM-PCSR better than its defaults?
model: sim_pcsr
search: {space: sim_pcsr, trials: 20}
seeds: 3
margin: 0.5
