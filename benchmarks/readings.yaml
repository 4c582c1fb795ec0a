# The networks of spaces/flagship.yaml, on so few images that a training takes half a minute.
name: readings
data: {name: cifar10, train_per_class: 300, val_fraction: 0.03}
model:
  stem: strided
  decomposition: {values: [ncp, ccp, pdc]}
  block_degree: {values: [2, 3]}
  blocks: [1, {min: 1, max: 2}, {min: 1, max: 2}]
  widths: [{values: [8, 16, 32, 48]}, {values: [16, 32, 64, 96]}, {values: [32, 64, 128]}]
  phi: [{values: [ibn, batch]}, batch, batch]
  pool: {values: [max, avg, none]}
  dropblock: 0
  dense: {values: [none, previous]}
  conv: {values: [full, separable]}
  alpha: {values: [0, 1]}
  init: torch
train:
  recipe: fast
  epochs: 12
  lr: {min: 0.01, max: 0.3, log: true}
constraints:
  flops: {max: 8M}
