# yaml-language-server: $schema=space.schema.json
# Table 12: accuracy against the degree of the polynomial. Add --data cifar100 for its lower half.
# Each block doubles the degree. The paper does not say how it spreads blocks over the stages.
name: degree
data: {name: cifar10}
base: rpolynet18
model:
  blocks:
    values:
      - [1, 1, 0, 0]
      - [1, 1, 1, 1]
      - [2, 2, 1, 1]
      - [2, 2, 2, 2]
      - [3, 3, 2, 2]
train:
  seed: {values: [0, 1, 2]}
objectives: [auto, log2_degree]
search: {sampler: grid}
