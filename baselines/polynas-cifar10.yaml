# The most accurate network of a search of spaces/tenth.yaml. docs/results.md has its figures.
name: polynas-cifar10
title: polynas-cifar10
paper: none
layout: searched
data: {name: cifar10, val_fraction: 0.01}
model:
  stem: strided
  decomposition: ccp
  blocks: [2, 4, 4]
  widths: [96, 192, 192]
  phi: [batch, ibn, batch]
  conv: separable
  pool: max
  dropblock: 0
  alpha: 0.3
  init: torch
train:
  recipe: fast
  epochs: 64
  small_epochs: 36
  lr: 0.017
  weight_decay: 0.03
  label_smoothing: 0.2
  augment: [shift, flip, randaugment, erase]
