name: sharing
data: digits
model:
  decomposition: ccp
  blocks: {min: 1, max: 2}
  widths: [{values: [4, 8]}, 8]
  init: torch
train: {recipe: fast, epochs: 2, teacher: ../bundle}
constraints: {params: {max: 9k}}
search: {weights: shared, trials: 3}
