ridge: {low: 10.0, high: 5000.0, log: true}
