lr: {low: 0.02, high: 0.2, log: true}
weight_decay: {choices: [0.0, 0.0000001, 0.000001]}
layers: {choices: [1, 2, 3, 4]}
