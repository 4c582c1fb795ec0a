# yaml-language-server: $schema=space.schema.json
# Dense connections in the layouts of D-PolyNets and D-PDC. `all` is the paper's pattern.
name: dense
data: {name: cifar10}
model:
  base: {values: [dpolynet18, dpdc]}
  dense: {values: [none, previous, stage, all]}
train:
  seed: {values: [0, 1, 2]}
search: {sampler: grid}
