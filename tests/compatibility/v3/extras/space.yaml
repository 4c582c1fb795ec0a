name: promoting
data: {path: scans, image_size: 8}
model:
  family: {values: [polynet, polynext, monet]}
  widths: [{values: [8, 16]}]
  blocks: 1
  cells: 1
  stacks: 1
  patch: 1
train: {recipe: fast, epochs: 8, batch_size: 8}
objectives: [val_f1, params]
search: {trials: 6, min_epochs: 1}
