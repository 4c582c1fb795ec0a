# The most accurate network of a search of spaces/flagship.yaml. docs/results.md has its figures.
name: polynas-small
title: polynas-small
paper: none
layout: searched
model:
  stem: strided
  decomposition: ncp
  block_degree: 3
  blocks: [1, 2, 2]
  widths: [48, 128, 128]
  phi: [ibn, batch, batch]
  conv: separable
  dropblock: 0
  init: torch
train:
  epochs: 15
  optimizer: adamw
  lr: 0.015
  schedule: onecycle
  clip_norm: 5
  label_smoothing: 0.1
  augment: [crop, flip]
