lr: {low: 0.001, high: 0.01, log: true}
id_lr: {low: 0.03, high: 0.5, log: true}
weight_decay: {choices: [0.0, 0.0000001, 0.000001]}
dropout: {low: 0.0, high: 0.3}
heads: {choices: [1, 2, 4]}
