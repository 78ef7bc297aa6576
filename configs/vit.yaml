# The default method on DINOv2 ViT-B/14, for one GPU. Unmeasured.
# The optimizer and the head are those of families/vit.yaml.
model:
  backbone: timm/vit_base_patch14_dinov2
  options: {drop_path_rate: 0.1}
  bands: [1]
  height: 252             # 18 x 9 patches
  width: 126
train:
  steps: 2000
  min_epochs: 17.0
adapt:
  steps: 10000            # 50 epochs of Market-1501
  min_epochs: 49.0
  norm_group: 64          # only the neck has BatchNorm, and one pass per batch is faster than two
