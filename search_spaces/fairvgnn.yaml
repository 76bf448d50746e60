lr: {low: 0.008, high: 0.06, log: true}
init_scale: {low: 0.3, high: 2.0, log: true}
weight_decay: {choices: [0.0, 0.0000001, 0.000001]}
masks: {choices: [1, 2, 4]}
# The rest trade accuracy for fairness, so tuning for accuracy holds them fixed.
adversary_weight: {low: 0.01, high: 3.0, log: true}
keep_weight: {low: 0.05, high: 0.4, log: true}
clamp: {low: 0.2, high: 1.0, log: true}
gap_weight: {low: 0.0, high: 2.0}
