# The settings of the DACMVA paper and its authors' code, for every stage. --budget paper uses them.
vae-a:
  layers: 3
  latent: 32
  kl_weight: 1.0e-3
  kl_cycles: 6
  batch_size: 32
  learning_rate: 1.0e-4
vae-b:
  layers: 3
  kl_weight: 1.0e-4
  kl_cycles: 6
  cm_weight: {low: 0.4, high: 0.8, start: 0.6}
  batch_size: 32
  learning_rate: 1.0e-4
  discriminator_rate: 5.0e-5
tdimpute:
  network: halving
  layers: 3
  latent: 32
  batch_size: 32
  learning_rate: 1.0e-4
survival:
  network: multisurv
  dropout: 0.5
  batch_size: 8
  learning_rate: 1.0e-5
  bs_ov: 32
  gamma: 0.6
  t: 0.1
