name: cpolynext-l
title: CPolyNeXt-L
paper: polynext
layout: published
base: cpolynext-t
model: {widths: [96, 192, 384, 576], cells: [3, 6, 12, 3], stacks: 4, gates: low, down: full}
published:
  - {data: imagenet, source: "the README of PolyNeXt's release", accuracy: 0.849}
counted:
  imagenet: {params: 57_359_272, flops: 12_618_775_872}
