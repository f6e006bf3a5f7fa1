# Each arm gets the same budget, over the optimiser's settings and its own. The verdicts are between the winners.
#   python -m orchestrator.sweep tuned_comparison
# Cost: 36 trials, many of them pruned, and 9 to confirm.
description: Do the fusion blocks beat a baseline that is tuned as hard as they are?
search: {space: optimiser, trials: 12}
seeds: 3
reference: baseline
margin: 0.5
arms:
  baseline:
    model: concat
  sim_pcsr:
    model: sim_pcsr
    search.space: sim_pcsr
  cefd_daf:
    model: cefd_daf
    search.space: cefd_daf
