# yaml-language-server: $schema=space.schema.json
# CIFAR-10 with at most a tenth of D-PolyNets-18's 7.1M parameters, in half an hour on two CPU cores.
name: tenth
data: {name: cifar10, val_fraction: 0.1, train_per_class: 1200}
model:
  stem: strided
  decomposition: {values: [ccp, ncp]}
  block_degree: {values: [2, 3]}
  blocks: [{min: 1, max: 3}, {min: 2, max: 5}, {min: 1, max: 4}]
  widths: [{values: [48, 64, 96]}, {values: [128, 160, 192]}, {values: [128, 192, 256, 320]}]
  phi: [{values: [ibn, batch]}, {values: [ibn, batch]}, batch]
  pool: max
  dropblock: 0
  conv: separable
  alpha: {values: [0, 0.3, 1]}
  init: torch
train: {recipe: fast, epochs: 6}
objectives: [auto, flops]
constraints:
  # Short trials cannot show what more weights are worth in a long training, hence the floor.
  params: {min: 500k, max: 710k}
  flops: {max: 36M}
search: {min_epochs: 2, time: 30m}
