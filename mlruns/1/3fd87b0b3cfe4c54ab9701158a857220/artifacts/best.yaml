name: one-off
description: Trial 1 of the search mf-demo-ca9469e1.
protocol: strict
seeds: 2
repeat: seeds
datasets:
- source: demo
  name: demo
  folds: 1
models:
- model: mf
  set:
    epochs: 150
    patience: 100
    eval_every: 10
    lr: 0.03538453590906552
    weight_decay: 0.0
    width: 64
    init_scale: 0.1
    decoder: dot
    radius: 2.0
    temperature: 0.3
    loss: bce
    softmax_negatives: 100
    batch_size: null
    ridge: 1.640911961701614
