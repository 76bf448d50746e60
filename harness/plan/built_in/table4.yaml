description: FairDGE's Table 4. Five ablations, of our defaults and of the published settings.
protocol: paper
seeds: 5
datasets: [amazon-books]
models:
  - fairdge
  - inherit: fairdge
    vary: &ablations
      gamma4: [0] # L_fair
      gamma2: [0] # L_class
      gamma3: [0] # L_contrast
      degree_trend: [false]
      structure_gru: [false]
  - fairdge-paper
  - {inherit: fairdge-paper, vary: *ablations}
  - popularity
  - random
