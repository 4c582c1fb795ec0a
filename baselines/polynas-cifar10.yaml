# The winner of a search of spaces/tenth-fine.yaml, widened. docs/results.md has its figures.
name: polynas-cifar10
title: polynas-cifar10
paper: none
layout: chosen
data: {name: cifar10, val_fraction: 0.01}
model:
  stem: small
  decomposition: ccp
  blocks: [1, 4, 5]
  widths: [64, 144, 224]
  phi: [batch, ibn, batch]
  conv: separable
  pool: max
  dropblock: 0
  alpha: 0.3
  init: torch
train:
  recipe: fast
  epochs: 100
  small_epochs: 0
  lr: 0.025
  weight_decay: 0.03
  label_smoothing: 0.2
  augment: [shift, flip, randaugment, erase]
per_data:
  cifar10: {train: {batch_size: 512, label_smoothing: 0.02}}  # its teacher's answers are smooth
