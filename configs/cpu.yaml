# The default method at a size for two cores.
model:
  backbone: resnet18
  bands: [0, 0, 4, 2]
  height: 128
  width: 64
search:
  splits: 1
  identities: 120
  steps: 50
  trials: 300
  images: 128
  keep: 32
train:
  steps: 600
  min_epochs: 5.0
  rate: 5.0e-4
adapt:
  steps: 1000
  min_epochs: 9.0
  rounds: 10
  batch: 32
