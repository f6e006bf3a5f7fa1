# The methods of Table 1 in both papers, under one protocol, with early and additive fusion beside them.
#   python -m orchestrator.sweep main_comparison seeds=1
# Cost: 19 trials a seed. Faster R-CNN has ten times the baseline's GFLOPs.
description: How do the field's methods compare under one protocol?
seeds: 3
reference: baseline
margin: 0.5
arms:
  faster_rcnn_rgb: {model: {name: faster_rcnn, modality: rgb}}
  retinanet_rgb: {model: {name: retinanet, modality: rgb}}
  yolov5_rgb: {model: {name: yolov5, modality: rgb}}
  rgb: {model: rgb}
  faster_rcnn_ir: {model: {name: faster_rcnn, modality: ir}}
  retinanet_ir: {model: {name: retinanet, modality: ir}}
  yolov5_ir: {model: {name: yolov5, modality: ir}}
  ir: {model: ir}
  baseline: {model: concat}
  early: {model: early}
  halfway: {model: halfway}
  add: {model: add}
  cbam: {model: cbam}
  superyolo: {model: superyolo}
  deyolo: {model: deyolo}
  cft: {model: cft}
  icafusion: {model: icafusion}
  sim_pcsr: {model: sim_pcsr}
  cefd_daf: {model: cefd_daf}
