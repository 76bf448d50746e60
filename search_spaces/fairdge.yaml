lr: {low: 0.003, high: 0.05, log: true}
gamma1: {low: 0.001, high: 2.5, log: true}
gamma2: {low: 0.001, high: 2.5, log: true}
gamma3: {low: 0.001, high: 2.5, log: true}
gamma4: {low: 0.001, high: 2.5, log: true}
temperature: {low: 0.15, high: 1.0, log: true}
dropout: {choices: [0.0, 0.1, 0.3]}
structure_layers: {choices: [1, 2]}
