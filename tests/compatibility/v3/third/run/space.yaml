name: sharing
data: {name: digits, image_size: 8, fit: whole, standardize: dataset, guard: true, score_copies: 
    false, val_fraction: 0.2, combine: true, guess: false, encoding: utf-8, split_column: auto}
model:
  decomposition: ccp
  blocks: {min: 1, max: 2}
  widths:
  - values: [4, 8]
  - 8
  init: torch
train: {recipe: fast, epochs: 2, teacher: /tmp/example/bundle}
objectives: [val_accuracy, params, flops]
constraints:
  params: {max: 9000.0}
search: {trials: 3, sampler: auto, seed: 0, max_paused: 32, weights: shared}
