# CEFD-DAF, Table 2: the same arms, trained and tested on each dataset. As it stands, on two draws of the demo.
#   python -m orchestrator.sweep cross_dataset data=[vedai,llvip] data.root=[/data/VEDAI,/data/LLVIP]
# Cost: 6 trials a dataset.
description: Does CEFD-DAF's gain hold on every dataset?
seeds: 3
reference: baseline
margin: 0.5
data: [demo, demo2]
data.demo2: {name: demo, seed: 1}
arms:
  baseline:
    model: concat
  cefd_daf:
    model: cefd_daf
