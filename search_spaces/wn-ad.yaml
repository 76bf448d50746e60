# alpha and the discriminator's settings set the trade-off, so tuning for accuracy holds them fixed.
lr: {low: 0.001, high: 0.02, log: true}
weight_decay: {choices: [0.0, 0.00001, 0.0001, 0.001]}
width: {choices: [16, 32, 64]}
alpha: {low: 0.05, high: 5.0, log: true}
discriminator_steps: {choices: [5, 10, 20, 40]}
discriminator_lr: {low: 0.0002, high: 0.005, log: true}
