# Every setting, with the values for one GPU. The other recipes list only what they change.
seed: 0
minutes: 0.0              # time budget, which decides the steps, rounds and input size; 0 for none
device: auto              # auto, cpu, cuda, cuda:N or mps
precision: auto           # auto (bf16 where the hardware has it), bf16 or float32; scoring is always float32
compile: auto             # auto (long stages on a GPU), always or never
deterministic: false      # the same weights from the same seed on a GPU too, at some cost in speed
checkpoint_seconds: 60.0  # between checkpoints, which are at least 20 steps apart

data:                     # for directories; see --layout and --pattern
  source_layout: ""
  source_pattern: ""
  target_layout: ""
  target_pattern: ""

model:
  backbone: resnet50      # resnet18, resnet50, osnet_x0_25, osnet_ain_x1_0 and the like; vit, timm/NAME or a plugin
  options: {}             # the backbone's keyword arguments
  channels: 64            # of a ResNet's stem; pretrained weights need 64
  weights: imagenet       # imagenet, none, a Hugging Face name or a file
  ibn: a                  # a, b or none
  last_stride: 1
  last_dilation: 1
  pooling: gem            # gem or average
  bands: [0, 0, 2, 1]     # horizontal stripes pooled from each of the backbone's last stages
  neck: true              # BatchNorm after pooling
  projection: 0           # width of a linear layer that only the losses see; 0 for none
  height: 256
  width: 128

loss:                     # on the source
  label_smoothing: 0.1
  dropout: 0.0            # before the classifier
  circle: pair            # pair, class or none
  circle_weight: 0.03
  circle_scale: 64.0
  pair_margin: 0.25
  class_margin: 0.35
  triplet_weight: 0.0     # of the batch-hard triplet loss; 0 for none
  triplet_margin: 0.3     # between distances of unit features
  name: none              # a plugin loss, added to the losses above
  weight: 1.0             # of that loss
  options: {}             # its keyword arguments

search:
  objective: spread       # spread or original
  sampler: tpe            # tpe, or controller: AutoAugment's LSTM
  splits: 2
  identities: 400         # maximum for training a child model
  steps: 300              # of a child model, whose other settings are those of `train`
  trials: 400             # per split; 0 skips the search, and gives no policy
  images: 512             # held-out images that score a trial
  sub_policies: 1         # per trial
  operations: 6           # per sub-policy
  spatial: 2              # how many of those move or replace pixels; 0 allows any operation at any position
  keep: 16                # proposals merged from each split
  margin: 0.4             # spread: the maximum relative increase in the child model's loss
  # The operations to choose from; empty for all. `Blur: 0.5` in the list halves that operation's range.
  names: [AutoContrast, Contrast, Color, Brightness, Sharpness, Exposure, Darken, Brighten, Haze, ColorCast,
          Blur, LowResolution, GaussianNoise, Background, Zoom, Stretch, Perspective]

train:
  steps: 3000
  min_epochs: 25.0        # raises the steps for a larger source, unless you set them
  batch: 64
  instances: 4            # images of each identity in a batch
  norm_group: 64          # images that BatchNorm sees at a time
  optimizer: adam         # adam, adamw or sgd
  rate: 3.5e-4
  head_rate_factor: 1.0   # multiplies the rate outside the backbone
  layer_decay: 1.0        # multiplies the rate once more for each layer, from the last to the first
  weight_decay: 5.0e-4
  warmup: 0.08            # fraction of the steps
  decay: cosine           # cosine, or step: a tenth of the rate for the last third
  shift: 0.04             # padding of the random crop, as a fraction of the height
  erasing: 0.0            # probability of random erasing

adapt:
  method: camera_aware    # camera_aware, exemplar or a plugin
  options: {}             # keyword arguments of a plugin method
  exemplar: true          # the three invariances
  camera: true
  neighbourhood: true
  steps: 12000
  min_epochs: 55.0        # raises the steps for a larger target, unless you set them
  rounds: 40
  round_steps: []         # the steps of each round, in place of equal parts of `steps`; a time budget sets them
  frozen_layers: 0        # the backbone's first layers, which then need no backward pass
  batch: 64
  source_batch: 0         # source images added to each step, if a source is given
  source_weight: 0.3      # their fraction of the loss
  norm_group: 32
  norm_images: 2048       # target images from which BatchNorm's statistics are recomputed
  held_out: 0.1           # fraction of the tracks or sightings, up to 150, kept out of training for the verdict
  optimizer: adam
  rate: 3.5e-4
  head_rate_factor: 1.0
  layer_decay: 1.0
  weight_decay: 5.0e-4
  warmup: 0.08
  decay: cosine
  shift: 0.04
  erasing: 0.5
  transfer: true          # refit the policy's weights to the target
  policy_share: 0.3       # fraction of the target's images that get the policy
  exemplar_temperature: 0.05
  clusters:               # for camera_aware
    rule: auto            # auto (chosen from the data), dbscan or linkage
    k1: 20                # this and the next three are for dbscan
    k2: 4
    eps: 0.5
    min_samples: 4
  proxies:                # for camera_aware
    instances: 4          # images of each proxy in a batch
    momentum: 0.2
    temperature: 0.07
    hard_negatives: 50
    exemplar_weight: 0.2
    camera_weight: 0.6
    teacher_span: 0.06    # fraction of the steps that the mean teacher averages over; 0 for no averaging
  paper:                  # for exemplar
    style: auto           # auto (a CamStyle directory if there is one) or features
    neighbours: 6
    neighbours_from: 0.083  # fraction of the steps
    final_momentum: 0.6
    dropout: 0.5

evaluate:
  camera_rule: true       # matches in the query's own camera do not count
  target_statistics: false  # also score the source model with the target's BatchNorm statistics
  interval_steps: 0       # also score the test splits every so many steps, for curves only; 0 for never

report:
  pictures: true          # images of people, in report.html and policy.png
