description: A few minutes on three simulated slides. It shows that the harness works, not which method suits real tissue.
data:
  - name: simulated-layers
    simulate: {spots: 1200, genes: 400, layers: 6, islands: 0, seed: 1}
  - name: simulated-tumour
    simulate: {spots: 1200, genes: 400, layers: 2, islands: 3, seed: 2}
  - name: simulated-mixed
    simulate: {spots: 1200, genes: 400, layers: 4, islands: 2, seed: 3}
methods: [deepst-2025, seurat, kmeans, coordinates, random]
seeds: 2
