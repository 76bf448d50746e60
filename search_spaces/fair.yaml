# Added to the space of any model that runs as NAME+fair.
fair_weight: {low: 0.01, high: 10.0, log: true}
