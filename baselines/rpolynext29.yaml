# R-PolyNets with ResNeXt's bottleneck as the branch.
name: rpolynext29
title: R-PolyNeXt-29, 8×64d
paper: polynets
layout: inferred
model: {branch: bottleneck, groups: 8, blocks: 3, widths: [256, 512, 1024]}
published:
  - {data: cifar10, table: 18, accuracy: 0.965, params: 38.6M}
  - {data: cifar100, table: 18, accuracy: 0.824, params: 38.7M}
