# The softmax temperature and the edge loss's weight.
#   python -m orchestrator.sweep search_cefd_daf
# Cost: 12 trials, some of them pruned, and 6 to confirm, of which cefd_ablation shares 3.
description: Do other settings make CEFD-DAF better than its defaults?
model: cefd_daf
search: {space: cefd_daf, trials: 12}
seeds: 3
margin: 0.5
