# yaml-language-server: $schema=space.schema.json
# Table 13: Π-Nets against R-PolyNets with few training images.
name: limited-data
data:
  name: cifar10
  train_per_class: {values: [50, 100, 150]}
model:
  base: {values: [pinet18, rpolynet18]}
train:
  seed: {values: [0, 1, 2]}
objectives: [auto]
search: {sampler: grid}
