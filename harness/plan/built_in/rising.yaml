description: Who is accurate, and who gives rising items their due. Later events are met step by step, on any --dataset.
protocol: live
seeds: 5
fairness_level: 0.2
datasets: [ml-100k, movietweetings, online-retail, uci-messages, wikipedia]
models:
  - random
  - popularity
  - recent-popularity
  - recency
  - itemknn
  - ease
  - ease+quota
  - ease+mmr
  - tale
  - trend-ease
  - model: ease+calibrate
    vary: &strengths
      strength: [0, 0.25, 0.5, 0.75, 1]
  - {model: trend-ease+calibrate, vary: *strengths}
  - mf
  - lightgcn
  - sasrec
  - gcn
  - {model: gcn+fair, vary: {fair_weight: [0.25, 1, 4]}}
  - fairdge
  - tgn
