description: FairDGE's Figure 2. Snapshots, width, head ratio and sliding windows.
protocol: paper
seeds: 5
datasets: [amazon-books]
models:
  - model: fairdge
    plot: sweep
    vary: &splits
      snapshots: [2, 4, 6, 8, 10, 12]
      head_ratio: [0.1, 0.2, 0.3, 0.4]
  - {model: fairdge, plot: sweep, vary: {width: [8, 16, 32, 64, 128]}}
  - {model: fairdge, plot: sweep, set: {snapshots: 8}, vary: {sliding_windows: [1, 2, 4, 8]}}
  # Each split has other item groups, so each needs its own reference rows.
  - {model: popularity, vary: *splits}
  - {model: random, vary: *splits}
