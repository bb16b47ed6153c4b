# The survival network. bs_ov, gamma and t apply to the methods that oversample.
# The best trials are averaged, and unlike networks average best, so the ranges are wide.
survival:
  network: halving # or multisurv, which ignores layers and width; or MODULE:FUNCTION
  layers: {low: 1, high: 3, start: 2}
  width: {choices: [32, 64, 128], start: 64}
  proportional: {choices: [false, true], start: false}
  dropout: {low: 0.2, high: 0.6, start: 0.5}
  batch_size: {choices: [8, 16], start: 8}
  learning_rate: {low: 7.0e-4, high: 3.0e-3, log: true, start: 1.0e-3}
  weight_decay: {low: 0.3, high: 8.0, log: true, start: 0.5}
  bs_ov: {low: 32, high: 128, log: true, start: 96} # shrinks in step when more than 1 in 8 has B
  gamma: {low: 0.3, high: 1.0, start: 0.6}
  t: {low: 0.05, high: 1.0, log: true, start: 0.1}
