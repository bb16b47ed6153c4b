# TDImpute. `halving` is the paper's encoder and decoder; `sigmoid` is the original's one layer.
tdimpute:
  network: {choices: [halving, sigmoid], start: halving}
  layers: {low: 2, high: 4, start: 3}
  latent: {choices: [16, 32, 64], start: 32}
  width: {low: 125, high: 4000, log: true, start: 4000}
  batch_size: {choices: [16, 32, 64], start: 32}
  learning_rate: {low: 2.0e-4, high: 5.0e-3, log: true, start: 1.0e-3}
