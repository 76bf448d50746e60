lr: {low: 0.001, high: 0.01, log: true}
id_lr: {low: 0.02, high: 0.3, log: true}
weight_decay: {choices: [0.0, 0.0000001, 0.000001]}
dropout: {low: 0.0, high: 0.3}
# The rest trade accuracy for fairness, so tuning for accuracy holds them fixed.
tail_degree: {choices: [3, 5, 10, 20]}
eta: {low: 0.01, high: 1.0, log: true}
mu: {low: 0.0001, high: 0.1, log: true}
