lr: {low: 0.004, high: 0.03, log: true}
init_scale: {low: 0.3, high: 2.0, log: true}
weight_decay: {choices: [0.0, 0.0000001, 0.000001]}
dropout: {low: 0.0, high: 0.3}
# The rest trade accuracy for fairness, so tuning for accuracy holds them fixed.
alpha: {low: 0.1, high: 10.0, log: true}
beta: {low: 0.002, high: 1.0, log: true}
least_accuracy: {low: 0.8, high: 1.0}
