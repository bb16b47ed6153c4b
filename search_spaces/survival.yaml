# The survival network. bs_ov, gamma and t apply to the methods that oversample.
# With B scarce, validation holds few deaths and cannot tell good from bad reliably. So the ranges
# are narrow, and imputed rows outweigh real ones about as the patients without B outnumber them.
survival:
  network: halving # or multisurv, which ignores layers and width
  layers: {low: 1, high: 3, start: 2}
  width: {choices: [64, 128], start: 64}
  dropout: {low: 0.35, high: 0.6, start: 0.5}
  batch_size: {choices: [8, 16], start: 8}
  learning_rate: {low: 7.0e-4, high: 2.0e-3, log: true, start: 1.0e-3}
  weight_decay: {low: 0.1, high: 1.5, log: true, start: 0.5}
  warm_up: 400
  patience: 12
  bs_ov: {low: 96, high: 160, start: 128} # shrinks in step when more than 1 in 8 has B
  gamma: {low: 0.6, high: 1.0, start: 0.6}
  t: {low: 0.1, high: 0.5, log: true, start: 0.1}
