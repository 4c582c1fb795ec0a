# yaml-language-server: $schema=space.schema.json
# A first search on your own images, given with --data. On two cores, a trial takes about half a
# minute for each thousand of them.
name: photos
data: {image_size: 32}
model:
  stem: strided
  decomposition: {values: [ncp, ccp]}
  blocks: [1, 1, {min: 0, max: 1}]
  widths: [16, 32, 64]
  width_scale: {min: 0.5, max: 1.5, log: true}
  phi: batch
  pool: {values: [max, none]}  # without max pooling, a network can run encrypted
  dropblock: 0
  conv: {values: [full, separable]}
  alpha: 1
  init: torch
train: {recipe: fast, epochs: 12, batch_size: 32}
baselines:
  - {name: rpolynet18-eighth, base: rpolynet18, model: {width_scale: 0.125, stem: strided}}
search: {trials: 20}
