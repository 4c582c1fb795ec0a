name: cpolynext-b
title: CPolyNeXt-B
paper: polynext
layout: published
base: cpolynext-t
model: {widths: [84, 168, 336, 504], cells: [3, 5, 10, 3], stacks: 4, gates: ramp, down: full}
published:
  - {data: imagenet, source: "the README of PolyNeXt's release", accuracy: 0.847}
counted:
  imagenet: {params: 39_753_160, flops: 8_495_534_712}
