description: Fast methods on simulated slides with fewer counts, genes or spots, or jittered positions. --data replaces the slides.
data:
  - name: layers
    dataset: layers
    simulate: {spots: 1200, genes: 400, layers: 4, islands: 0, thin_layers: 2, image: false, seed: 1}
  - name: mixtures
    dataset: mixtures
    simulate: {spots: 2000, genes: 200, layers: 4, islands: 0, cell_types: 6, signal: 1, image: false, seed: 2}
methods: [smooth-pca, potts-mixture, banksy, kmeans, coordinates, random]
perturb:
  counts: [0.5, 0.2, 0.05]
  genes: [0.5, 0.2, 0.1]
  spots: [0.5, 0.25, 0.1]
  jitter: [0.5, 1, 3]
seeds: 2
