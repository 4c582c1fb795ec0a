# The networks of spaces/flagship.yaml, with twice the epochs and with promotion.
name: sharing
data: {name: cifar10, val_fraction: 0.05, train_per_class: 2000}
model:
  stem: strided
  decomposition: {values: [ncp, ccp, pdc]}
  block_degree: {values: [2, 3]}
  blocks: [1, {min: 1, max: 2}, {min: 1, max: 2}]
  widths: [{values: [16, 32, 48, 64]}, {values: [32, 64, 96, 128]}, {values: [32, 64, 128]}]
  phi: [{values: [ibn, batch]}, batch, batch]
  pool: {values: [max, avg, none]}
  dropblock: 0
  dense: {values: [none, previous]}
  conv: {values: [full, separable]}
  alpha: {values: [0, 1]}
  init: torch
train: {recipe: fast, epochs: 8}
constraints:
  flops: {max: 25M}
search: {min_epochs: 2}
