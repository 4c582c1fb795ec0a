# The polynet family's defaults are this network. Table 12 varies its number of blocks.
name: rpolynet18
title: R-PolyNets-18
paper: polynets
layout: published
model: {family: polynet}
per_data:
  cifar100: {model: {alpha: none}}
  tiny-imagenet: {model: {alpha: none}}
  flowers102: {model: {alpha: none}}
published:
  - {data: cifar10, table: 12, log2_degree: 2, accuracy: 0.880, spread: 0.003}
  - {data: cifar10, table: 12, log2_degree: 4, accuracy: 0.924, spread: 0.003}
  - {data: cifar10, table: 12, log2_degree: 6, accuracy: 0.931, spread: 0.001}
  - {data: cifar10, table: 12, log2_degree: 8, accuracy: 0.945, spread: 0.000}
  - {data: cifar10, table: 12, log2_degree: 10, accuracy: 0.950, spread: 0.002}
  - {data: cifar100, table: 12, log2_degree: 2, accuracy: 0.671, spread: 0.003}
  - {data: cifar100, table: 12, log2_degree: 4, accuracy: 0.732, spread: 0.002}
  - {data: cifar100, table: 12, log2_degree: 6, accuracy: 0.738, spread: 0.002}
  - {data: cifar100, table: 12, log2_degree: 8, accuracy: 0.769, spread: 0.002}
  - {data: cifar100, table: 12, log2_degree: 10, accuracy: 0.775, spread: 0.002}
  - {data: cifar10, table: 13, train_per_class: 50, accuracy: 0.484, spread: 0.004}
  - {data: cifar10, table: 13, train_per_class: 100, accuracy: 0.583, spread: 0.003}
  - {data: cifar10, table: 13, train_per_class: 150, accuracy: 0.640, spread: 0.006}
  - {data: tiny-imagenet, table: 14, class_name: king penguin, accuracy: 0.902}
  - {data: tiny-imagenet, table: 14, class_name: lesser panda, accuracy: 0.900}
  - {data: tiny-imagenet, table: 14, class_name: sea slug, accuracy: 0.895}
  - {data: tiny-imagenet, table: 14, class_name: bullet train, accuracy: 0.882}
  - {data: tiny-imagenet, table: 14, class_name: Persian cat, accuracy: 0.879}
  - {data: tiny-imagenet, table: 14, class_name: backpack, accuracy: 0.358}
  - {data: tiny-imagenet, table: 14, class_name: bucket, accuracy: 0.327}
  - {data: tiny-imagenet, table: 14, class_name: plunger, accuracy: 0.296}
  - {data: tiny-imagenet, table: 14, class_name: wooden spoon, accuracy: 0.278}
  - {data: tiny-imagenet, table: 14, class_name: umbrella, accuracy: 0.243}
  - {data: cifar10, table: 15, accuracy: 0.945, spread: 0.000, params: 11.9M}
  - {data: cifar100, table: 15, accuracy: 0.769, spread: 0.002, params: 11.9M}
  - {data: stl10, table: 15, accuracy: 0.828, spread: 0.003, params: 11.9M}
  - {data: tiny-imagenet, table: 15, accuracy: 0.615, spread: 0.004, params: 12.0M}
  - {data: cifar10, table: 20, flops: 0.59G}
  - {data: cifar100, table: 20, flops: 0.59G}
  - {data: stl10, table: 20, flops: 5.31G}
  - {data: tiny-imagenet, table: 20, flops: 2.36G}
  - {data: imagenet, table: 21, flops: 1.92G}
