# yaml-language-server: $schema=space.schema.json
# The three polynomial families at full size, for GPUs, all by CPolyNeXt-LR's recipe at 120 epochs.
# Each family has ranges of its own, and CPolyNeXt-LR is a point of the space.
name: families-gpu
data: {name: cifar10}
model:
  values:
    - family: polynet
      widths: [64, 128, 256, {values: [256, 512]}]
      width_scale: &scale {min: 0.2, max: 1.0, log: true}
      blocks: {min: 1, max: 3, length: 4}
      decomposition: {values: [ncp, ccp, pdc]}
      block_degree: {values: [2, 3]}
      dense: {values: [none, previous, all]}
      conv: {values: [separable, full]}
    - family: polynext
      widths: [72, 144, {values: [216, 288]}]
      width_scale: *scale
      stem: {values: [small, strided]}
      cells: {min: 1, max: 3, length: 3}
      stacks: {min: 1, max: 4}
      conv_ratio: {values: [0.5, 0.75, 1]}
      mlp_ratio: {min: 1, max: 3, step: 0.5}
      mixer: [conv, conv, {values: [conv, attention]}]
      norm: {values: [layer, position, batch]}
    - family: monet
      widths: [96, 192, {values: [192, 288]}]
      width_scale: *scale
      patch: 1
      blocks: {min: 2, max: 8, length: 3}
      expansion: {min: 1, max: 4}
      shrinkage: {values: [4, 8]}
train:
  epochs: 120
  batch_size: 96
  optimizer: adamw
  lr: {min: 0.0005, max: 0.008, log: true}
  weight_decay: 0.05
  schedule: cosine
  clip_norm: 5
  augment:
    values:   # validation shows whether left and right are alike in the data
      - [resized_crop, randaugment, flip, erase, mixup, cutmix]
      - [resized_crop, randaugment, erase, mixup, cutmix]
constraints:
  params: {max: 12M}
baselines: [cpolynext-lr]
search: {trials: 200, min_epochs: 16}
