name: promoting
data: {path: /tmp/example/extras/scans, image_size: 8, fit: whole, standardize: dataset, guard: true,
  score_copies: false, val_fraction: 0.1, folds: 5, combine: true, guess: false, encoding: utf-8, 
    split_column: auto}
model:
  family:
    values: [polynet, polynext, monet]
  widths:
  - values: [8, 16]
  blocks: 1
  cells: 1
  stacks: 1
  patch: 1
train: {recipe: fast, epochs: 8, batch_size: 8}
objectives: [val_f1, params]
constraints: {}
search: {trials: 6, sampler: auto, seed: 0, min_epochs: 1, max_paused: 32, weights: own}
