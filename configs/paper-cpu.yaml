# Recipe `paper` at a size for two cores.
base: paper
model:
  backbone: resnet18
  projection: 1024
  height: 128
  width: 64
search:
  splits: 1
  identities: 120
  steps: 50
  trials: 30
  images: 128
  keep: 5
train:
  steps: 200
  batch: 64
adapt:
  steps: 150
  rounds: 12
  batch: 48
  source_batch: 32
