# The most accurate network of a search of spaces/flagship.yaml. docs/results.md has its figures.
name: polynas-small
title: polynas-small
paper: none
layout: searched
model:
  stem: strided
  decomposition: pdc
  blocks: [1, 1, 2]
  widths: [32, 64, 32]
  phi: [ibn, batch, batch]
  conv: separable
  dropblock: 0
  init: torch
train: {epochs: 10, optimizer: adamw, lr: 0.015, schedule: onecycle, clip_norm: 5, augment: [flip]}
