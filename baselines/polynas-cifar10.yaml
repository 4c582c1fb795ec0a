# The most accurate network of a search of spaces/tenth-fine.yaml. docs/results.md has its figures.
name: polynas-cifar10
title: polynas-cifar10
paper: none
layout: searched
data: {name: cifar10, val_fraction: 0.01}
model:
  stem: small
  decomposition: ccp
  blocks: [1, 3, 6]
  widths: [64, 128, 192]
  phi: [batch, ibn, batch]
  conv: separable
  pool: max
  dropblock: 0
  alpha: 0.3
  init: torch
train:
  recipe: fast
  epochs: 28
  small_epochs: 16
  lr: 0.024
  weight_decay: 0.03
  label_smoothing: 0.2
  augment: [shift, flip, erase]
