# Hu, Du and Ouyang, with the numbers of ECN and Fast AutoAugment. 6,000 steps are 60 passes over Market-1501.
# ECN's tenfold rate for the head, without warm-up, diverges on the identity-balanced batches that circle loss needs.
model:
  last_stride: 2
  pooling: average
  bands: [0, 0, 0, 1]
  neck: false
  projection: 4096
loss:
  dropout: 0.5
search:
  objective: original
  splits: 5
  identities: 100000
  steps: 1000
  trials: 200
  sub_policies: 5
  operations: 2
  spatial: 0
  keep: 10
  names: [ShearX, ShearY, TranslateX, TranslateY, Rotate, AutoContrast, Invert, Equalize, Solarize, Posterize,
          Contrast, Color, Brightness, Sharpness, Cutout, SamplePairing]
train:
  min_epochs: 0.0
  batch: 128
  norm_group: 128
  optimizer: sgd
  rate: 0.01
  warmup: 0.15
  decay: step
adapt:
  method: exemplar
  steps: 6000
  min_epochs: 0.0
  rounds: 60
  batch: 128
  source_batch: 128
  source_weight: 0.7
  norm_group: 128
  optimizer: sgd
  rate: 0.01
  warmup: 0.15
  decay: step
  policy_share: 1.0
