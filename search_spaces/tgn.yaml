lr: {low: 0.0001, high: 0.003, log: true}
dropout: {low: 0.0, high: 0.3}
neighbours: {choices: [5, 10, 20]}
