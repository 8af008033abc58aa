# The fields are those of `claims.Claim`. Names that start with a dot are shared settings.
# A published score is met from 0.05 below it, and "alike" is within 0.05.

.dlpfc: &dlpfc
  title: the 12 DLPFC slices
  slides: [151507, 151508, 151509, 151510, 151669, 151670, 151671, 151672, 151673, 151674, 151675, 151676]
  min_gene_count: 15000

.stmvc: &stmvc
  method: stmvc
  metric: silhouette
  data: {<<: *dlpfc, split: random, revealed: 0.7}
  lower_bound: 0
  run_arguments: stmvc-paper

.deepst: &deepst
  method: deepst
  metric: ari
  data: *dlpfc
  lower_bound: 0
  run_arguments: deepst-paper

.one-donor: &one-donor
  <<: *deepst
  data: {title: 151673–151676 fitted jointly, slides: [151673, 151674, 151675, 151676], min_gene_count: 15000,
         joint: true}
  run_arguments: deepst-joint-paper

.three-donors: &three-donors
  <<: *deepst
  data: {title: "151507, 151672 and 151673 fitted jointly", slides: [151507, 151672, 151673], min_gene_count: 15000,
         joint: true}
  run_arguments: deepst-donors-paper

.brain: &brain
  <<: *deepst
  data: {title: the posterior mouse brain, slides: [mouse-brain-posterior], min_gene_count: 15000, chooses_k: true}

.dcis: &dcis
  <<: *deepst
  data: {title: the ductal carcinoma in situ, slides: [breast-dcis], min_gene_count: 15000, chooses_k: true}

.point8: &point8
  <<: *deepst
  data: {title: MIBI-TOF point 8, slides: [point8], min_gene_count: 36, label_kind: cell types}
  run_arguments: deepst-imaging-paper
  method: deepst-nomorph

stMVC:
  - {<<: *stmvc, statement: stMVC separates domains better than its rivals,
     rivals: [giotto, stlearn, dr-sc, stagate, squidpy]}
  - {<<: *stmvc, statement: stMVC's domains are as pure as those of its rivals, metric: rogue, lower_bound: -0.05,
     upper_bound: 0.05, rivals: [giotto, stlearn, bayesspace, dr-sc, stagate, squidpy]}
  - {<<: *stmvc, statement: Attention beats the mean of the views, rivals: [stmvc-m]}
  - {<<: *stmvc, statement: Contrastive tile features beat ImageNet's, method: sgate-hsg, rivals: [sgate-hsg-n]}
  - {<<: *stmvc, statement: The spatial view beats the histology view, method: sgate-slg, rivals: [sgate-hsg]}
  - {<<: *stmvc, statement: The spatial graph helps, method: sgate-slg, rivals: [semi-ae]}
  - {<<: *stmvc, statement: Labels help the autoencoder, method: semi-ae, rivals: [ae]}
  - {<<: *stmvc, statement: stMVC denoises better than STAGATE and the histology views, metric: gini,
     rivals: [stagate, sgate-hsg, sgate-hsg-n]}
  - {<<: *stmvc, statement: stMVC denoises like the mean of its views and like its spatial view, metric: gini,
     lower_bound: -0.05,
     upper_bound: 0.05, rivals: [stmvc-m, sgate-slg]}
  - {<<: *stmvc, statement: Even the histology view denoises better than stLearn, method: sgate-hsg, metric: gini,
     rivals: [stlearn]}
  - {<<: *stmvc, statement: PAGA on stMVC's embedding recovers the order of the layers, metric: trajectory,
     lower_bound: 0.8}
  - {statement: stMVC denoises better than BayesSpace, method: stmvc,
     untestable_reason: BayesSpace has no embedding to smooth in.}
  - statement: stMVC finds more domains within ovarian and breast tumours (4 and 5) than its rivals (2 and 3)
    method: stmvc
    untestable_reason: The areas are shown only in figures.
  - statement: The genes of stMVC's ovarian and breast domains predict survival
    method: stmvc
    untestable_reason: This needs patient cohorts from outside the slides.
  - {statement: "stMVC takes 38 minutes for 20,000 spots", method: stmvc,
     untestable_reason: Times depend on the hardware.}

DeepST:
  - {<<: *deepst, statement: DeepST scores 0.515, published_value: 0.515, lower_bound: 0.465}
  - {<<: *deepst, statement: DeepST beats BayesSpace, rivals: [bayesspace], published_value: 0.052}
  - {<<: *deepst, statement: DeepST beats SEDR, rivals: [sedr], published_value: 0.11}
  - {<<: *deepst, statement: DeepST beats SpaGCN, rivals: [spagcn], published_value: 0.125}
  - {<<: *deepst, statement: DeepST scores 0.798 on its best slice, published_value: 0.798, lower_bound: 0.748,
     data: {<<: *dlpfc, title: slice 151671, slides: [151671]}}
  - {<<: *deepst, statement: DeepST scores 0.470 on 151674 alone, published_value: 0.47, lower_bound: 0.42,
     data: {<<: *dlpfc, title: slice 151674, slides: [151674]}}
  - {<<: *deepst, statement: Augmentation helps, rivals: [deepst-noaug]}
  - {<<: *deepst, statement: "Morphology helps (the paper's own p is 0.056)", rivals: [deepst-nomorph]}
  - {<<: *deepst, statement: GCN is among the leading graph layers, swept_parameter: layer, lower_bound: -0.05,
     run_arguments: deepst-layers-paper}
  - {<<: *deepst, statement: The score is stable from 40 to 300 components, swept_parameter: components,
     lower_bound: -0.05, upper_bound: 0.05,
     run_arguments: "deepst-layers-paper --set deepst.layer=GCN --set deepst.components=40,100,200,300"}
  - {<<: *deepst, statement: The graph's construction matters little, swept_parameter: graph, lower_bound: -0.05,
     upper_bound: 0.05,
     run_arguments: "deepst-layers-paper --set deepst.layer=GCN --set deepst.graph=knn,radius,adaptive"}
  - {<<: *one-donor, statement: DeepST scores 0.56 on four slices jointly, published_value: 0.56, lower_bound: 0.51}
  - {<<: *one-donor, statement: The silhouette of the four slices is 0.36, metric: silhouette, published_value: 0.36,
     lower_bound: 0.31}
  - {<<: *one-donor, statement: DeepST integrates the four slices better than SEDR, rivals: [sedr],
     published_value: 0.27}
  - {<<: *one-donor, statement: Integration lifts 151674 to 0.588, section: 151674, published_value: 0.588,
     lower_bound: 0.538}
  - {<<: *three-donors, statement: DeepST scores 0.61 on three donors jointly, published_value: 0.61, lower_bound: 0.56}
  - {<<: *three-donors, statement: The silhouette of the three donors is 0.38, metric: silhouette,
     published_value: 0.38,
     lower_bound: 0.33}
  - {<<: *three-donors, statement: The discriminator helps, rivals: [deepst-nodan], published_value: 0.37}
  - {<<: *brain, statement: The mouse brain's silhouette is 0.143, metric: silhouette, published_value: 0.143,
     lower_bound: 0.093}
  - {<<: *brain, statement: The mouse brain's Davies–Bouldin index is 1.658, metric: davies_bouldin,
     published_value: 1.658,
     upper_bound: 1.708}
  - {<<: *dcis, statement: The carcinoma's silhouette is 0.070, metric: silhouette, published_value: 0.07,
     lower_bound: 0.02}
  - {<<: *dcis, statement: The carcinoma's Davies–Bouldin index is 1.754, metric: davies_bouldin,
     published_value: 1.754,
     upper_bound: 1.804}
  - {<<: *point8, statement: DeepST scores 0.524 on MIBI-TOF, published_value: 0.524, lower_bound: 0.474}
  - {<<: *point8, statement: DeepST beats SEDR on MIBI-TOF, rivals: [sedr], published_value: 0.071}
  - {<<: *point8, statement: DeepST scores 0.697 on MERFISH, published_value: 0.697, lower_bound: 0.647,
     data: {title: MERFISH section −14, slides: ["-14"], min_gene_count: 150, label_kind: cell types}}
  - statement: DeepST scores 0.610 on 4i, above stLearn and SEDR
    method: deepst
    untestable_reason: The paper does not say which of the data set's cells its 25,415 pixels are.
  - {statement: DeepST is about four times as fast as BayesSpace, method: deepst,
     untestable_reason: Times of ports say nothing about it.}
