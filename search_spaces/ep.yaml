lr: {low: 0.001, high: 0.02, log: true}
weight_decay: {choices: [0.0, 0.00001, 0.0001, 0.001]}
width: {choices: [16, 32, 64]}
