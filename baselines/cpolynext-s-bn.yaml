name: cpolynext-s-bn
title: CPolyNeXt-S BN
paper: polynext
layout: published
base: cpolynext-s
model: {norm: position}
train: {lr: 0.001, weight_decay: 0.05}
published:
  - {data: imagenet, source: "the README of PolyNeXt's release", accuracy: 0.827}
counted:
  imagenet: {params: 25_756_878, flops: 4_780_196_208}
