description: The DeepST paper's integration of three donors' DLPFC slices, with and without the discriminator.
data: [dlpfc/151507, dlpfc/151672, dlpfc/151673]
methods: [deepst, deepst-nodan, sedr, harmony, scanorama, coordinates, random]
joint: true
budget: paper
