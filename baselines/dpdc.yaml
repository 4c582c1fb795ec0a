name: dpdc
title: D-PDC
paper: polynets
layout: published
base: rpdc
model: {dense: all, widths: [64, 128, 192, 256], init: wide}
published:
  - {data: cifar10, table: 16, accuracy: 0.949, spread: 0.002, params: 6.0M}
  - {data: cifar100, table: 16, accuracy: 0.762, spread: 0.001, params: 6.0M}
  - {data: stl10, table: 16, accuracy: 0.855, spread: 0.003, params: 6.0M}
  - {data: tiny-imagenet, table: 16, accuracy: 0.569, spread: 0.002, params: 6.0M}
