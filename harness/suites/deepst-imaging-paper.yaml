description: The DeepST paper's MERFISH and MIBI-TOF sections, which are labelled with cell types.
data: [merfish, mibitof/point8]
methods: [deepst-nomorph, sedr, kmeans, coordinates, random]
budget: paper
