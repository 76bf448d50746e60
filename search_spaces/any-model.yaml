# For an outside model that trains and declares no space of its own.
lr: {low: 0.001, high: 0.05, log: true}
