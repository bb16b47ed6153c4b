# Stage B. The latent size is searched among those that stage A kept.
vae-b:
  layers: {low: 2, high: 7, log: true, start: 3}
  kl_weight: {low: 1.0e-5, high: 1.0, log: true, start: 1.0e-4}
  kl_cycles: 6
  cm_weight: {low: 0.2, high: 8.0, log: true, start: 0.6}
  batch_size: {choices: [16, 32, 64], start: 32}
  learning_rate: {low: 2.0e-4, high: 5.0e-3, log: true, start: 1.0e-3}
  discriminator_rate: 5.0e-5 # only the adversarial methods use it
