name: cpolynext-s
title: CPolyNeXt-S
paper: polynext
layout: published
base: cpolynext-t
model: {widths: [72, 144, 288, 432], cells: [3, 3, 8, 3], stacks: [3, 4, 4, 4], gates: ramp, down: full}
published:
  - {data: imagenet, source: "the README of PolyNeXt's release", accuracy: 0.839}
counted:
  imagenet: {params: 25_654_370, flops: 4_780_196_208}
