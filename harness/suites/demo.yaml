description: Both tasks on generated data, offline, in a minute or two.
protocol: paper
seeds: 3
datasets: [demo]
models:
  - {model: fairdge, set: {epochs: 100}}
  - {model: gcn, set: {epochs: 150}}
  - {model: gcn+fair, set: {epochs: 150}}
  - {model: lightgcn, set: {epochs: 150}}
  - popularity
  - popularity+quota
  - random
  - {model: ep, set: {epochs: 300}}
  - {model: sp-ad, set: {epochs: 300}}
  - majority
