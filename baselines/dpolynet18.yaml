# The paper's layout for ImageNet is unpublished, and has more FLOPs than this one.
name: dpolynet18
title: D-PolyNets-18
paper: polynets
layout: published
model: {dense: all, alpha: 1, blocks: [2, 2, 2, 1], widths: [64, 128, 256, 486]}
published:
  - {data: cifar10, table: 15, accuracy: 0.947, spread: 0.002, params: 7.1M}
  - {data: cifar100, table: 15, accuracy: 0.767, spread: 0.003, params: 7.2M}
  - {data: stl10, table: 15, accuracy: 0.834, spread: 0.006, params: 7.1M}
  - {data: tiny-imagenet, table: 15, accuracy: 0.618, spread: 0.001, params: 7.2M}
  - {data: cifar10, table: 20, flops: 0.55G}
  - {data: cifar100, table: 20, flops: 0.55G}
  - {data: stl10, table: 20, flops: 4.94G}
  - {data: tiny-imagenet, table: 20, flops: 2.19G}
  - {data: imagenet, table: 21, flops: 1.98G}
