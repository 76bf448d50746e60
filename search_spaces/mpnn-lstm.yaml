lr: {low: 0.002, high: 0.012, log: true}
id_lr: {low: 0.08, high: 0.8, log: true}
weight_decay: {choices: [0.0, 0.0000001, 0.000001]}
dropout: {low: 0.0, high: 0.3}
history: {choices: [3, 6, 12]}
