description: The stMVC paper's variants and rivals, with its random split and image encoder. Needs a GPU, or --budget light.
data:
  - catalog: dlpfc
  - catalog: breast-idc
  - catalog: starmap-visual-cortex
methods: [stmvc, stmvc-m, sgate-slg, sgate-hsg, sgate-hsg-n, semi-ae, ae,
          giotto, stlearn, bayesspace, dr-sc, stagate, squidpy, coordinates, random]
split: random
show_label_free: true
budget: paper
