description: FairDGE's Table 6. Degree fairness against L_fair, on MPNN-LSTM and FairDGE.
protocol: paper
seeds: 5
datasets: [amazon-books]
models:
  - {model: mpnn-lstm+fair, vary: {fair_groups: [degree, trend]}}
  - {model: fairdge, vary: {fair_groups: [degree, trend]}}
  - popularity
  - random
