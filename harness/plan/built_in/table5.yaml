description: FairDGE's Table 5 and Figure 5. Degree fairness against L_fair, on GCN and GAT.
protocol: paper
seeds: 5
datasets: [amazon-books]
models:
  - {model: gcn, plot: cutoffs}
  - {model: gcn+fair, vary: {fair_groups: [degree, trend]}, plot: cutoffs}
  - {model: gat, plot: cutoffs}
  - {model: gat+fair, vary: {fair_groups: [degree, trend]}, plot: cutoffs}
  - popularity
  - random
