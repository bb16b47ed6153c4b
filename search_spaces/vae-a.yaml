# Stage A. Each latent size gets its own share of the trials and keeps its own best model, so the
# budget allows three sizes from the paper's range of 8 to 512.
vae-a:
  latent: {choices: [8, 32, 128], start: 32}
  layers: {low: 2, high: 7, log: true, start: 3}
  kl_weight: {low: 1.0e-5, high: 1.0, log: true, start: 1.0e-3}
  kl_cycles: 6
  batch_size: {choices: [32, 64, 128], start: 32}
  # The paper's 1e-4 needs its 400 epochs.
  learning_rate: {low: 2.0e-4, high: 3.0e-3, log: true, start: 1.0e-3}
