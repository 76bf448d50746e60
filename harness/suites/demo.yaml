description: Both tasks on generated data, offline, in a minute or two.
protocol: paper
seeds: 5
datasets: [demo]
models:
  - {model: fairdge, set: {epochs: 80}}
  - {model: gcn, set: {epochs: 150}}
  - {model: gcn+fair, set: {epochs: 150}}
  - {model: lightgcn, set: {epochs: 150}}
  - popularity
  - popularity+quota
  - random
  - {model: ep, set: {epochs: 200}}
  - {model: sp-ad, set: {epochs: 200}}
  - majority
