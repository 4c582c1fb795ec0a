# Small enough that one core gets through dozens of trials in ten minutes.
name: real-search
data: {name: cifar10, image_size: 16, train_per_class: 200, val_fraction: 0.02}
model:
  stem: imagenet
  decomposition: {values: [ncp, ccp, pdc]}
  block_degree: {values: [2, 3]}
  blocks: [{min: 1, max: 2}, {min: 0, max: 2}]
  widths: [32, 64]
  width_scale: {min: 0.2, max: 2.0, log: true}
  phi: {values: [ibn, batch, none]}
  pool: {values: [max, avg, none]}
  dropblock: 0
  dense: {values: [none, previous]}
  conv: {values: [full, separable]}
  init: {values: [wide, torch]}
train:
  epochs: 8
  schedule: cosine
  lr: {min: 0.01, max: 0.5, log: true}
  clip_norm: 5
  augment: [flip]
