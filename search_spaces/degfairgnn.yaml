lr: {low: 0.002, high: 0.015, log: true}
id_lr: {low: 0.01, high: 0.2, log: true}
weight_decay: {choices: [0.0, 0.0000001, 0.000001]}
dropout: {low: 0.0, high: 0.3}
# The rest trade accuracy for fairness, so tuning for accuracy holds them fixed.
kappa: {low: 0.5, high: 2.0, log: true}
omega: {low: 0.001, high: 1.0, log: true}
parity_weight: {low: 30.0, high: 3000.0, log: true}
context_weight: {low: 0.00001, high: 0.001, log: true}
