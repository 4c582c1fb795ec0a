# yaml-language-server: $schema=space.schema.json
# A first search: 8×8 handwritten digits, nothing to download, about a minute on two cores.
name: quickstart
data: {name: digits}
model:
  decomposition: {values: [ncp, ccp, pdc]}
  blocks: [1, {min: 0, max: 1}, {min: 0, max: 1}]
  widths: [16, 32, 32]
  width_scale: {min: 0.25, max: 1.0, log: true}
  phi: {values: [ibn, batch]}
  pool: {values: [max, none]}
  dropblock: 0
  alpha: 1
  init: torch
train:
  recipe: fast
  epochs: 6
  lr: {min: 0.03, max: 0.1, log: true}
objectives: [auto, params, flops]
search: {trials: 12}
