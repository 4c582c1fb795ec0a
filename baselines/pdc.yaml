# D-PDC's layout without dense connections or regularisers. It has 9% more parameters than the paper's.
name: pdc
title: PDC
paper: polynets
layout: inferred
base: pinet18
model:
  decomposition: pdc
  blocks: [2, 2, 2, 1]
  widths: [64, 128, 192, 256]
  ranks: [64, 64, 128, 128]
published:
  - {data: cifar10, table: 16, accuracy: 0.909, spread: 0.002, params: 5.4M}
  - {data: cifar100, table: 16, accuracy: 0.689, spread: 0.002, params: 5.5M}
  - {data: stl10, table: 16, accuracy: 0.681, spread: 0.006, params: 5.4M}
  - {data: tiny-imagenet, table: 16, accuracy: 0.452, spread: 0.002, params: 5.5M}
