name: apolynext-l
title: APolyNeXt-L
paper: polynext
layout: published
base: cpolynext-l
model: {mixer: [conv, conv, attention, attention]}
published:
  - {data: imagenet, source: "the README of PolyNeXt's release", accuracy: 0.852}
counted:
  imagenet: {params: 57_404_020, flops: 13_350_370_176}
