ridge: {low: 10.0, high: 5000.0, log: true}
neighbours: {choices: [50, 200, 500]}
rehearsal: {low: 0.1, high: 0.5}
