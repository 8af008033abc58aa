description: The DeepST paper's ablations and rivals on single Visium slides. Needs a GPU, or --budget light.
data:
  - catalog: dlpfc
  - catalog: breast-block-a
  - {catalog: breast-dcis, domains: calinski-harabasz}
  - {catalog: mouse-brain-posterior, domains: calinski-harabasz}
methods: [deepst, deepst-noaug, deepst-nomorph, bayesspace, sedr, spagcn, stlearn, seurat, kmeans, coordinates, random]
budget: paper
