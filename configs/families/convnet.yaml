# Imported ResNets, and timm's convolutional models with BatchNorm and no LayerNorm.
model:
  pooling: gem
  bands: [2, 1]           # two stripes of the last maps, and the embedding
  neck: true
train:
  optimizer: adam
  rate: 3.5e-4
adapt:
  optimizer: adam
  rate: 3.5e-4
