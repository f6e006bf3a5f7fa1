# SIM-PCSR's settings. The paper gives none of their values.
model.topk_intra:
  low: 0.05
  high: 0.75
  step: 0.05
  when: {model.ti: true}
  gauge: lambda_share
  reason: Above about three quarters nearly every token is a candidate, and a bonus for all changes no ranking.
model.topk_inter:
  low: 0.05
  high: 0.75
  step: 0.05
  when: {model.ti: true}
  gauge: lambda_share
  reason: As for topk_intra, since the candidates are the union of the two.
model.topk_final:
  low: 0.05
  high: 0.75
  step: 0.05
  when: {model.ti: true}
  reason: Attention's cost grows with the square of this share, and at 1 nothing would be selected.
model.lambda:
  low: 0.001
  high: 0.35
  log: true
  when: {model.ti: true}
  gauge: lambda_share
  reason: Two tokens' scores differ by at most 4/√C, which is 0.35 for P3 at scale s. Every larger λ acts alike.
model.window:
  low: 2
  high: 16
  step: 2
  when: {model.wr: true}
  reason: Even, so that the shifted grid is half a window off. At P3, 16 tokens span 128 px, which is more than a vehicle.
