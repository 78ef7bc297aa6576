# OSNet, plain or with IBN or AIN.
model:
  pooling: gem
  bands: [4, 1]           # four stripes of the last maps, and the embedding
  neck: true
train:
  optimizer: adam
  rate: 1.5e-3
adapt:
  optimizer: adam
  rate: 1.5e-3
recipes:                  # further values under one recipe, and under those that are based on it
  cpu:
    search:
      trials: 150
    adapt:
      steps: 1000
      min_epochs: 22.0
      rounds: 16
