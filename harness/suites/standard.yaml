description: Every method on the catalog's annotated tissue. It is the published leaderboard.
# `local_path` applies only with --data-root. Samples whose labels are cell types are ranked separately.
data:
  - {catalog: dlpfc, local_path: "dlpfc_200genes/{sample}.h5ad"}
  - {catalog: breast-block-a, local_path: breast/block_a}
  - {catalog: breast-idc}
  - {catalog: her2st, local_path: "breast/her2st_{sample}.h5ad"}
  - {catalog: st-bulb, local_path: bulb/rep11.h5ad}
  - {catalog: stereoseq-mosta-bulb}
  - {catalog: starmap-visual-cortex, local_path: starmap/visual_cortex.h5ad}
  - {catalog: starmap-mpfc, local_path: "starmap/mpfc_{sample}.h5ad"}
  - {catalog: merfish-domains/-4, local_path: merfish/bregma_-0.04.h5ad}
  - {catalog: merfish-domains/-9, local_path: merfish/bregma_-0.09.h5ad}
  - {catalog: merfish-domains/-14, local_path: merfish/bregma_-0.14.h5ad}
  - {catalog: merfish-domains/-19, local_path: merfish/bregma_-0.19.h5ad}
  - {catalog: merfish-domains/-24, local_path: merfish/bregma_-0.24.h5ad}
  - {catalog: osmfish, local_path: osmfish/cortex.h5ad}
  - {catalog: codex-spleen, local_path: spleen/codex_1.h5ad}
  - {catalog: merfish/-29, local_path: merfish/bregma_-0.29.h5ad}
  - {catalog: mibitof}
  - {catalog: seqfish-embryo, local_path: embryo/seqfish.h5ad}
  - {catalog: slideseq-hippocampus}
methods: all
seeds: 3
# The methods that take over a minute on a Visium slide, on one CPU thread.
max_seeds:
  ae: 1
  deepst: 1
  nearest-label: 1  # fast, but it must have the label splits of the methods that it is the control of
  semi-ae: 1
  sgate-hsg: 1
  sgate-hsg-n: 1
  sgate-slg: 1
  stagate: 1
  stmvc: 1
  stmvc-m: 1
