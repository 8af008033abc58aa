description: The DeepST paper's comparison of graph layers, on DLPFC.
data:
  - catalog: dlpfc
methods: [deepst, coordinates, random]
params:
  deepst: {layer: [GCN, SGC, ResGatedGraph, SAGE, Graph, Transformer, TAG, ARMA, ClusterGCN]}
budget: paper
