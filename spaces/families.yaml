# yaml-language-server: $schema=space.schema.json
# The three polynomial families against each other: an hour of CIFAR-10 on two CPU cores.
# A key that only some of them have is drawn only for those.
name: families
data: {name: cifar10, val_fraction: 0.05, train_per_class: 2000}
model:
  family: {values: [polynet, polynext, monet]}
  widths: [{values: [16, 32, 48]}, {values: [32, 64, 96]}, {values: [48, 96, 128]}]
  stem: strided
  blocks: [1, {min: 1, max: 2}, {min: 1, max: 2}]
  # polynet
  decomposition: {values: [ncp, ccp]}
  block_degree: {values: [2, 3]}
  conv: separable
  dropblock: 0
  init: torch
  # polynext
  cells: [1, {min: 1, max: 2}, 1]
  stacks: {min: 1, max: 3}
  conv_ratio: {values: [0.5, 1]}
  mlp_ratio: {values: [1, 2, 3]}
  mixer: [conv, conv, {values: [conv, attention]}]
  # polynext and monet
  norm: {values: [layer, batch]}
  # monet
  patch: 1
  expansion: {min: 1, max: 4}
  shrinkage: {values: [4, 8]}
train: {recipe: fast, epochs: 4}
constraints:
  flops: {max: 15M}
search: {time: 1h}
