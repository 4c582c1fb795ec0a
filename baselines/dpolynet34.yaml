name: dpolynet34
title: D-PolyNets-34
paper: polynets
layout: inferred
base: dpolynet18
model: {blocks: [3, 4, 6, 1], widths: [64, 128, 256, 512]}
published:
  - {data: cifar10, table: 19, accuracy: 0.951, spread: 0.002, params: 13.5M}
  - {data: cifar100, table: 19, accuracy: 0.787, spread: 0.001, params: 13.5M}
