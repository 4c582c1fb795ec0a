# yaml-language-server: $schema=space.schema.json
# Wholly polynomial networks for your own images or recordings, which share their weights.
name: whole
data: {image_size: 32}
model:
  stem: strided
  decomposition: ccp
  blocks: [1, {min: 1, max: 2}, {min: 1, max: 2}]
  widths: [{values: [16, 32]}, {values: [32, 64]}, {values: [64, 128]}]
  phi: [ibn, batch, batch]
  pool: max
  dropblock: 0
  conv: separable
  alpha: 0.3
  init: torch
train: {recipe: fast, epochs: 20, batch_size: 64}
search: {weights: shared}
