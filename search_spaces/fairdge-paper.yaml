lr: {low: 0.0001, high: 0.05, log: true}
