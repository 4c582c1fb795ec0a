# yaml-language-server: $schema=space.schema.json
# Polynomial networks to run encrypted: accuracy against multiplicative depth and latency.
name: he
data: {name: cifar10}
model:
  he: true
  stem: {values: [strided, small]}
  # A CCP block takes two levels; the others take three.
  decomposition: {values: [ccp, ncp, pdc]}
  block_degree: [2, 2, {values: [2, 3]}, 2]
  blocks: [{min: 1, max: 2}, {min: 1, max: 3}, {min: 1, max: 2}, {min: 0, max: 1}]
  # Powers of two fill the ciphertexts. 24 channels would cost as much as 32.
  widths: [{values: [16, 32, 64]}, {values: [32, 64, 128]}, {values: [64, 128, 256]}, 128]
  pool: {values: [none, avg]}
  dropblock: 0
  alpha: {values: [0.3, 1]}
  init: torch
train:
  recipe: fast
  epochs: 30
  batch_size: 64
  lr: {min: 0.03, max: 0.1, log: true}
objectives: [auto, he_depth, he_seconds]
constraints:
  # Deeper networks need the largest ring, where every operation takes twice the time.
  he_depth: {max: 15}
  he_seconds: {max: 10}
search: {trials: 60, min_epochs: 4}
