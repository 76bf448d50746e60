description: FairDGE's Figure 3. Convergence, and the time of an epoch against the share of training data.
protocol: paper
seeds: 5
datasets: [amazon-books]
models:
  - {model: fairdge, set: {patience: 0}, plot: convergence}
  - model: fairdge
    plot: time
    set: {epochs: 20}
    vary: &shares
      train_share: [0.2, 0.4, 0.6, 0.8, 1.0]
  - {model: popularity, vary: *shares}
  - {model: random, vary: *shares}
