name: rpdc
title: R-PDC
paper: polynets
layout: published
model:
  decomposition: pdc
  blocks: [2, 2, 2, 1]
  widths: [64, 128, 256, 256]
  ranks: [64, 64, 128, 128]
  init: torch
published:
  - {data: cifar10, table: 16, accuracy: 0.947, spread: 0.001, params: 7.3M}
  - {data: cifar100, table: 16, accuracy: 0.757, spread: 0.003, params: 7.4M}
  - {data: stl10, table: 16, accuracy: 0.833, spread: 0.007, params: 7.3M}
  - {data: tiny-imagenet, table: 16, accuracy: 0.560, spread: 0.005, params: 7.4M}
