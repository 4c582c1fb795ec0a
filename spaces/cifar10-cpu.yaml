# yaml-language-server: $schema=space.schema.json
# CIFAR-10 on a laptop: small networks, three epochs each, about twenty minutes on two cores.
name: cifar10-cpu
data: {name: cifar10, val_fraction: 0.05}
model:
  # The strided stem makes the blocks work on 8×8 maps, a sixteenth of the usual arithmetic.
  stem: imagenet
  decomposition: {values: [ncp, ccp, pdc]}
  block_degree: {values: [2, 3]}
  blocks: [1, {min: 1, max: 2}, {min: 0, max: 1}]
  widths: [32, 64, {values: [64, 128]}]
  width_scale: {min: 0.35, max: 1.25, log: true}
  phi: [{values: [ibn, batch]}, batch, batch]
  pool: {values: [max, avg, none]}
  dropblock: 0
  dense: {values: [none, previous]}
  conv: {values: [full, separable]}
  init: torch
train:
  recipe: fast
  epochs: 3
  lr: {min: 0.03, max: 0.1, log: true}
objectives: [auto, params, flops]
constraints:
  flops: {max: 5M}
baselines:
  - {name: rpolynet18-narrow, base: rpolynet18, model: &narrow {width_scale: 0.25, stem: imagenet}}
  - {name: pinet18-narrow, base: pinet18, model: *narrow}
# Three epochs leave little to gain by stopping early.
search: {trials: 14, early_stopping: false}
