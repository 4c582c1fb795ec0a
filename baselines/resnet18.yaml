name: resnet18
title: ResNet-18
paper: polynets
layout: published
model: {family: resnet}
train: {label_smoothing: 0}
per_data:
  tiny-imagenet: {train: {schedule: step}}
published:
  - {data: cifar10, table: 20, flops: 0.56G}
  - {data: cifar100, table: 20, flops: 0.56G}
  - {data: stl10, table: 20, flops: 5.01G}
  - {data: tiny-imagenet, table: 20, flops: 2.23G}
  - {data: imagenet, table: 21, flops: 1.82G}
