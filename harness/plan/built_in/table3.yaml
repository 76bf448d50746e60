description: FairDGE's Table 3. FairDGE against eight baselines, with and without L_fair, and the reference rows.
protocol: paper
seeds: 5
datasets: [amazon-books, fairdge-release, goodreads]
models:
  - fairdge
  - fairdge-paper
  - fairdge-lightgcn
  - {model: fairdge, name: fairdge-tgn, set: {backbone: tgn}}
  - gcn
  - gcn+fair
  - {model: gcn+fair, set: {fair_weight: 0.25}} # As much as in `fairdge`.
  - gat
  - gat+fair
  - mpnn-lstm
  - mpnn-lstm+fair
  - evolvegcn
  - evolvegcn+fair
  - fairgnn
  - fairgnn+fair
  - fairvgnn
  - fairvgnn+fair
  - degfairgnn
  - degfairgnn+fair
  - tailgnn
  - tailgnn+fair
  - random
  - popularity
  - popularity+quota
  - recent-popularity
  - itemknn
  - ease
  - ease+quota
  - mf
  - lightgcn
