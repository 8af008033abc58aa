description: Every method on the annotated breast tumours, Visium's Block A and the 8 HER2ST sections.
data:
  - catalog: breast-block-a
  - catalog: her2st
