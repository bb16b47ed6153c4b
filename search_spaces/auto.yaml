# auto's two searches for the scarce modality's score. Their best trials are averaged.
auto: # the closed form
  linear: {low: 0.15, high: 6, log: true, start: 1} # the linear part's weight; the smooth part has 1
  additive: {low: 0.1, high: 3, log: true, start: 0.5}
  axes: {low: 15, high: 60, log: true, start: 30} # principal components that the smooth part reads
  penalty: {low: 0.08, high: 0.3, log: true, start: 0.15}
  noise: {low: 0.3, high: 0.7, start: 0.5} # how much of the imputer's error the imputed rows carry
  real_share: {low: 0.1, high: 0.3, start: 0.2} # the real rows' least share of the weight
  missed_variance: {low: 0.3, high: 1.5, log: true, start: 0.8} # of the risk that no teacher sees
  plain_share: {low: 0, high: 0.4, start: 0.15} # the least weight of the model without a teacher
auto-network: # the settings are those of survival.yaml
  network: halving
  layers: {low: 1, high: 3, start: 2}
  width: 64
  proportional: {choices: [false, true], start: false}
  dropout: {low: 0.2, high: 0.5, start: 0.3}
  batch_size: 8
  learning_rate: {low: 7.0e-4, high: 2.0e-3, log: true, start: 1.0e-3}
  weight_decay: {low: 0.3, high: 4, log: true, start: 0.5}
  bs_ov: 64
  gamma: {low: 0.2, high: 1.0, start: 0.5}
  t: 1.0e+8
