lr: {low: 0.01, high: 0.1, log: true}
ridge: {low: 0.1, high: 5.0, log: true}
