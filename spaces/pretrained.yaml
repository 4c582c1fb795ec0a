# yaml-language-server: $schema=space.schema.json
# Wholly polynomial networks for your own pictures, which start from the weights that ship.
name: pretrained
model:
  he: true
  stem: strided
  decomposition: ccp
  blocks: [1, {min: 1, max: 2}, {min: 1, max: 2}, 1]
  widths: [32, {values: [32, 64]}, {values: [64, 128]}, {values: [128, 256]}]
  pool: avg
  dropblock: 0
  alpha: 0.3
  init: torch
train: {recipe: fast, start_from: polynas-pretrained, epochs: 20, batch_size: 64}
search: {weights: shared}
