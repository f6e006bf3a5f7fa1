# SIM-PCSR, Table 1: its two YOLOv8 rows, against fixed middle fusion.
#   python -m orchestrator.sweep modality
# Cost: 9 trials, of which position_ablation shares 3.
description: Does fusion beat either modality alone?
seeds: 3
reference: [rgb, ir]
margin: 0.5
arms:
  rgb:
    model: rgb
  ir:
    model: ir
  baseline:
    model: concat
