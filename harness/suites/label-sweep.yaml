description: stMVC and its spatial view on DLPFC, as the revealed fraction of the labels goes from 0.1 to 0.9.
data:
  - catalog: dlpfc
methods: [stmvc, sgate-slg, coordinates, random]
revealed: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
show_label_free: true
seeds: 1
