name: rpolynet34
title: R-PolyNets-34
paper: polynets
layout: published
base: rpolynet18
model: {blocks: [3, 4, 6, 3]}
published:
  - {data: cifar10, table: 19, accuracy: 0.950, spread: 0.001, params: 22.5M}
  - {data: cifar100, table: 19, accuracy: 0.788, spread: 0.002, params: 22.6M}
