description: Every method on single cells with annotated domains, from STARmap, MERFISH and osmFISH.
data:
  - catalog: starmap-visual-cortex
  - catalog: starmap-mpfc
  - catalog: merfish-domains
  - catalog: osmfish
