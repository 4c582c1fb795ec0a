name: cpolynext-t-bn
title: CPolyNeXt-T BN
paper: polynext
layout: published
base: cpolynext-t
model: {norm: position}
train: {lr: 0.001, weight_decay: 0.05}
published:
  - {data: imagenet, source: "the README of PolyNeXt's release", accuracy: 0.783}
counted:
  imagenet: {params: 6_495_575, flops: 1_198_988_208}
