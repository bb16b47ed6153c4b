# The survival network. bs_ov, gamma and t apply to the methods that oversample.
survival:
  network: halving # or multisurv, which ignores layers and width
  layers: {low: 1, high: 3, start: 2}
  width: {choices: [32, 64, 128], start: 64}
  dropout: {low: 0.1, high: 0.6, start: 0.5}
  batch_size: {choices: [8, 16], start: 8}
  learning_rate: {low: 7.0e-4, high: 3.0e-3, log: true, start: 1.0e-3}
  weight_decay: {low: 1.0e-2, high: 1.0, log: true, start: 0.1}
  warm_up: 400
  patience: 12
  bs_ov: {choices: [32, 64, 128], start: 64}
  gamma: {low: 0.3, high: 1.0, start: 0.6}
  t: {low: 0.07, high: 0.5, log: true, start: 0.1}
