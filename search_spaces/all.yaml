# `tune all` searches the spaces of vae-b and survival side by side, and this beside them.
all:
  imputer_epochs: {low: 12, high: 96, log: true, start: 48}
