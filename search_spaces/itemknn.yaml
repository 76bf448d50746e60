neighbours: {low: 5, high: 500, log: true}
shrinkage: {choices: [0.0, 3.0, 10.0, 30.0, 100.0]}
