description: The DeepST paper's integration of one donor's four DLPFC slices.
data: [dlpfc/151673, dlpfc/151674, dlpfc/151675, dlpfc/151676]
methods: [deepst, deepst-nodan, sedr, harmony, scanorama, coordinates, random]
joint: true
budget: paper
