lr: {low: 0.004, high: 0.03, log: true}
init_scale: {low: 0.3, high: 2.0, log: true}
weight_decay: {choices: [0.0, 0.0000001, 0.000001]}
dropout: {low: 0.0, high: 0.3}
