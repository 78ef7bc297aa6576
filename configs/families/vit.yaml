# Vision transformers, and timm's other models with LayerNorm or without BatchNorm, such as ConvNeXt.
model:
  pooling: average
  bands: [1]              # the embedding alone
  neck: true
train:
  optimizer: adamw
  rate: 1.0e-4
  layer_decay: 0.85
  weight_decay: 0.05
adapt:
  optimizer: adamw
  rate: 1.0e-4
  layer_decay: 0.85
  weight_decay: 0.05
