data: digits
model: {blocks: 1, widths: [4, 4], init: torch}
train: {epochs: 30, optimizer: adamw, schedule: onecycle}
