# From a search on CIFAR-100, warm-started from one of CIFAR-10. docs/results.md has its figures.
name: polynas-cifar100
title: polynas-cifar100
paper: none
layout: searched
data: {name: cifar100, val_fraction: 0.01}
model:
  stem: strided
  decomposition: ccp
  blocks: [1, 5, 2]
  widths: [48, 192, 320]
  phi: [ibn, ibn, batch]
  conv: separable
  pool: max
  dropblock: 0
  alpha: 0.3
  init: torch
train:
  recipe: fast
  epochs: 32
  small_epochs: 16
  lr: 0.024
  weight_decay: 0.03
  label_smoothing: 0.2
  augment: [shift, flip, randaugment, erase]
