description: FairDGE's Figure 4. Hit rates of rising and head items, with and without L_fair.
protocol: paper
seeds: 5
datasets: [amazon-books]
models:
  - {model: gcn, plot: groups}
  - {model: gcn+fair, plot: groups}
  - {model: fairdge, vary: {gamma4: [0]}, plot: groups}
  - {model: fairdge, plot: groups}
  - popularity
  - random
