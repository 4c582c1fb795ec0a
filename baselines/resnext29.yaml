name: resnext29
title: ResNeXt-29, 8×64d
paper: polynets
layout: published
base: resnet18
model: {branch: bottleneck, groups: 8, blocks: 3, widths: [256, 512, 1024]}
published:
  - {data: cifar10, table: 18, accuracy: 0.964, params: 34.4M}
  - {data: cifar100, table: 18, accuracy: 0.822, params: 34.4M}
