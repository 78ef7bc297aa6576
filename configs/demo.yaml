# A small network from a random start, for the drawn data of `reid demo`.
base: cpu
model:
  backbone: resnet10
  channels: 16
  weights: none
  height: 64
  width: 32
search:
  identities: 40
  steps: 60
  trials: 60
  keep: 12
train:
  steps: 250
  min_epochs: 0.0
  rate: 3.0e-3
adapt:
  steps: 400
  min_epochs: 0.0
  rounds: 8
  rate: 2.0e-3
evaluate:
  target_statistics: true
