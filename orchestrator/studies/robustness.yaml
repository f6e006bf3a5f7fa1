# CEFD-DAF, Table 6, with robust training for both detectors, so that it is not credited to the block.
#   python -m orchestrator.sweep robustness
# Cost: 12 trials, of which cefd_ablation shares 9, and 15 more evaluations of each.
description: What do CEFD-DAF and robust training do to accuracy, on clean pairs and under faults?
seeds: 3
reference: baseline
margin: 0.5
evaluate.robustness: all
arms:
  baseline:
    model: concat
  baseline_robust:
    model: concat
    train.robust: true
  cefd_daf:
    model: cefd_daf
  cefd_daf_robust:
    model: cefd_daf
    train.robust: true
