description: SP-AD's Table 1. Ten runs with the same split and initialisation, at the paper's epochs.
seeds: 10
repeat: identical
datasets: [ml-100k]
models: [ep, ad, wn-ad, sp-ad, majority]
