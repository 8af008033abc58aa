description: Every method on the 12 annotated DLPFC slices of 3 donors, downloaded unless --data-root names local copies.
data:
  - catalog: dlpfc
