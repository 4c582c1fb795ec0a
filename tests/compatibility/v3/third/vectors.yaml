data: vectors.npz
model: {family: head, rank: 2}
train: {epochs: 2, batch_size: 8, optimizer: adamw, precision: fp32}
