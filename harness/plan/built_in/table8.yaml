description: FairDGE's Table 8. Each loss weight raised in turn from the published 0.25.
protocol: paper
seeds: 5
datasets: [amazon-books]
models:
  - model: fairdge-paper
    plot: sweep
    vary:
      gamma1: [0.25, 0.75, 2.5]
      gamma2: [0.25, 0.75, 2.5]
      gamma3: [0.25, 0.75, 2.5]
      gamma4: [0.25, 0.75, 2.5]
  - popularity
  - random
