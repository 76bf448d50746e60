description: Both tasks on generated data with planted rising items, offline, in about two minutes.
seeds: 5
datasets: [demo]
models:
  - {model: fairdge, set: {epochs: 80}}
  - {model: gcn, set: {epochs: 120}}
  - {model: gcn+fair, set: {epochs: 120}}
  - {model: lightgcn, set: {epochs: 80}}
  - ease
  - ease+quota
  - recent-popularity
  - popularity
  - random
  - {model: ep, set: {epochs: 200}}
  - {model: sp-ad, set: {epochs: 200}}
  - majority
