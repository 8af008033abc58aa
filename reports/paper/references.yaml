# BibTeX articles, by key. `methods` lists the built-in methods that one describes, and `data` is the start of the
# `citation` of its data sets in the catalog. The other fields are BibTeX's.

hubert1985ari:
  author: Hubert, L. and Arabie, P.
  title: Comparing partitions
  journal: Journal of Classification
  year: 1985
  volume: 2
  pages: 193--218
  doi: 10.1007/BF01908075

yan2025spari:
  author: Yan, Y. and Feng, X. and Luo, X.
  title: Spatially aware adjusted Rand index for evaluating spatial transcriptomics clustering
  journal: Biometrics
  year: 2025
  volume: 81
  pages: ujaf127
  doi: 10.1093/biomtc/ujaf127

zuo2022stmvc:
  methods: [stmvc, stmvc-m, sgate-slg, sgate-hsg, sgate-hsg-n, semi-ae, ae]
  author: Zuo and others
  title: Elucidating tumor heterogeneity from spatially resolved transcriptomics data by multi-view graph collaborative
    learning
  journal: Nature Communications
  year: 2022
  doi: 10.1038/s41467-022-33619-9

xu2022deepst:
  methods: [deepst, deepst-noaug, deepst-nomorph, deepst-nodan, deepst-2025]
  author: Xu, C. and Jin, X. and Wei, S. and others
  title: "DeepST: identifying spatial domains in spatial transcriptomics by deep learning"
  journal: Nucleic Acids Research
  year: 2022
  volume: 50
  pages: e131
  doi: 10.1093/nar/gkac901

satija2015seurat:
  methods: [seurat]
  author: Satija, R. and Farrell, J. A. and Gennert, D. and Schier, A. F. and Regev, A.
  title: Spatial reconstruction of single-cell gene expression data
  journal: Nature Biotechnology
  year: 2015
  volume: 33
  pages: 495--502
  doi: 10.1038/nbt.3192

dries2021giotto:
  methods: [giotto]
  author: Dries, R. and Zhu, Q. and Dong, R. and others
  title: "Giotto: a toolbox for integrative analysis and visualization of spatial expression data"
  journal: Genome Biology
  year: 2021
  volume: 22
  pages: 78
  doi: 10.1186/s13059-021-02286-2

palla2022squidpy:
  methods: [squidpy]
  author: Palla, G. and Spitzer, H. and Klein, M. and others
  title: "Squidpy: a scalable framework for spatial omics analysis"
  journal: Nature Methods
  year: 2022
  volume: 19
  pages: 171--178
  doi: 10.1038/s41592-021-01358-2

pham2023stlearn:
  methods: [stlearn]
  author: Pham, D. and Tan, X. and Balderson, B. and others
  title: Robust mapping of spatiotemporal trajectories and cell–cell interactions in healthy and diseased tissues
  journal: Nature Communications
  year: 2023
  volume: 14
  pages: 7739
  doi: 10.1038/s41467-023-43120-6

hu2021spagcn:
  methods: [spagcn]
  author: Hu, J. and others
  title: "SpaGCN: Integrating gene expression, spatial location and histology to identify spatial domains and spatially
    variable genes by graph convolutional network"
  journal: Nature Methods
  year: 2021
  volume: 18
  pages: 1342--1351
  doi: 10.1038/s41592-021-01255-8

xu2024sedr:
  methods: [sedr]
  author: Xu, H. and Fu, H. and Long, Y. and others
  title: Unsupervised spatially embedded deep representation of spatial transcriptomics
  journal: Genome Medicine
  year: 2024
  volume: 16
  pages: 12
  doi: 10.1186/s13073-024-01283-x

dong2022stagate:
  methods: [stagate]
  author: Dong, K. and Zhang, S.
  title: Deciphering spatial domains from spatially resolved transcriptomics with an adaptive graph attention
    auto-encoder
  journal: Nature Communications
  year: 2022
  volume: 13
  pages: 1739
  doi: 10.1038/s41467-022-29439-6

long2023graphst:
  methods: [graphst]
  author: Long, Y. and Ang, K. S. and Li, M. and others
  title: Spatially informed clustering, integration, and deconvolution of spatial transcriptomics with GraphST
  journal: Nature Communications
  year: 2023
  volume: 14
  pages: 1155
  doi: 10.1038/s41467-023-36796-3

zhao2021bayesspace:
  methods: [bayesspace]
  author: Zhao, E. and Stone, M. R. and Ren, X. and others
  title: Spatial transcriptomics at subspot resolution with BayesSpace
  journal: Nature Biotechnology
  year: 2021
  volume: 39
  pages: 1375--1384
  doi: 10.1038/s41587-021-00935-2

liu2022drsc:
  methods: [dr-sc]
  author: Liu, W. and Liao, X. and Yang, Y. and Lin, H. and Yeong, J. and Zhou, X. and Shi, X. and Liu, J.
  title: Joint dimension reduction and clustering analysis of single-cell RNA-seq and spatial transcriptomics data
  journal: Nucleic Acids Research
  year: 2022
  volume: 50
  pages: e72
  doi: 10.1093/nar/gkac219

he2021clustermap:
  methods: [clustermap]
  author: He, Y. and Tang, X. and Huang, J. and others
  title: ClusterMap for multi-scale clustering analysis of spatial gene expression
  journal: Nature Communications
  year: 2021
  volume: 12
  pages: 5909
  doi: 10.1038/s41467-021-26044-x

singhal2024banksy:
  methods: [banksy]
  author: Singhal, V. and Chou, N. and Lee, J. and others
  title: BANKSY unifies cell typing and tissue domain segmentation for scalable spatial omics data analysis
  journal: Nature Genetics
  year: 2024
  volume: 56
  pages: 431--441
  doi: 10.1038/s41588-024-01664-3

schaub2025nichepca:
  methods: [nichepca]
  author: Schaub, D. P. and Yousefi, B. and Kaiser, N. and others
  title: PCA-based spatial domain identification with state-of-the-art performance
  journal: Bioinformatics
  year: 2025
  volume: 41
  pages: btaf005
  doi: 10.1093/bioinformatics/btaf005

varrone2024cellcharter:
  methods: [cellcharter]
  author: Varrone, M. and Tavernari, D. and others
  title: CellCharter reveals spatial cell niches associated with tissue remodeling and cell plasticity
  journal: Nature Genetics
  year: 2024
  volume: 56
  pages: 74--84
  doi: 10.1038/s41588-023-01588-4

li2022bass:
  methods: [bass]
  author: Li, Z. and Zhou, X.
  title: "BASS: multi-scale and multi-sample analysis enables accurate cell type clustering and spatial domain detection in spatial transcriptomic studies"
  journal: Genome Biology
  year: 2022
  volume: 23
  pages: 168
  doi: 10.1186/s13059-022-02734-7

yuan2024mender:
  methods: [mender]
  author: Yuan, Z.
  title: "MENDER: fast and scalable tissue structure identification in spatial omics data"
  journal: Nature Communications
  year: 2024
  volume: 15
  pages: 207
  doi: 10.1038/s41467-023-44367-9

korsunsky2019harmony:
  methods: [harmony]
  author: Korsunsky, I. and Millard, N. and Fan, J. and others
  title: Fast, sensitive and accurate integration of single-cell data with Harmony
  journal: Nature Methods
  year: 2019
  volume: 16
  pages: 1289--1296
  doi: 10.1038/s41592-019-0619-0

hie2019scanorama:
  methods: [scanorama]
  author: Hie, B. and Bryson, B. and Berger, B.
  title: Efficient integration of heterogeneous single-cell transcriptomes using Scanorama
  journal: Nature Biotechnology
  year: 2019
  volume: 37
  pages: 685--691
  doi: 10.1038/s41587-019-0113-3

maynard2021dlpfc:
  data: Maynard, Collado-Torres et al. 2021
  author: Maynard, K. R. and Collado-Torres, L. and Weber, L. M. and others
  title: Transcriptome-scale spatial gene expression in the human dorsolateral prefrontal cortex
  journal: Nature Neuroscience
  year: 2021
  volume: 24
  pages: 425--436
  doi: 10.1038/s41593-020-00787-0

moffitt2018merfish:
  data: Moffitt et al. 2018
  author: Moffitt, J. R. and Bambah-Mukku, D. and Eichhorn, S. W. and others
  title: Molecular, spatial, and functional single-cell profiling of the hypothalamic preoptic region
  journal: Science
  year: 2018
  volume: 362
  pages: eaau5324
  doi: 10.1126/science.aau5324

andersson2021her2st:
  data: Andersson et al. 2021
  author: Andersson, A. and Larsson, L. and Stenbeck, L. and others
  title: Spatial deconvolution of HER2-positive breast cancer delineates tumor-associated cell type interactions
  journal: Nature Communications
  year: 2021
  volume: 12
  pages: 6012
  doi: 10.1038/s41467-021-26271-2

wang2018starmap:
  data: Wang et al. 2018
  author: Wang and others
  title: Three-dimensional intact-tissue sequencing of single-cell transcriptional states
  journal: Science
  year: 2018
  volume: 361
  pages: eaat5691
  doi: 10.1126/science.aat5691

chen2022stereoseq:
  data: Chen et al. 2022
  author: Chen, A. and others
  title: Spatiotemporal transcriptomic atlas of mouse organogenesis using DNA nanoball-patterned arrays
  journal: Cell
  year: 2022
  volume: 185
  pages: 1777--1792
  doi: 10.1016/j.cell.2022.04.003

stickels2021slideseq:
  data: Stickels et al. 2021
  author: Stickels, R. R. and Murray, E. and Kumar, P. and others
  title: Highly sensitive spatial transcriptomics at near-cellular resolution with Slide-seqV2
  journal: Nature Biotechnology
  year: 2021
  volume: 39
  pages: 313--319
  doi: 10.1038/s41587-020-0739-1

gut2018fouri:
  data: Gut et al. 2018
  author: Gut, G. and Herrmann, M. D. and Pelkmans, L.
  title: Multiplexed protein maps link subcellular organization to cellular states
  journal: Science
  year: 2018
  volume: 361
  pages: eaar7042
  doi: 10.1126/science.aar7042

hartmann2021mibitof:
  data: Hartmann et al. 2020
  author: Hartmann, F. J. and others
  title: Single-cell metabolic profiling of human cytotoxic T cells
  journal: Nature Biotechnology
  year: 2021
  volume: 39
  pages: 186--197
  doi: 10.1038/s41587-020-0651-8

codeluppi2018osmfish:
  data: Codeluppi et al. 2018
  author: Codeluppi, S. and Borm, L. E. and Zeisel, A. and others
  title: Spatial organization of the somatosensory cortex revealed by osmFISH
  journal: Nature Methods
  year: 2018
  volume: 15
  pages: 932--935
  doi: 10.1038/s41592-018-0175-z

stahl2016visualization:
  data: Ståhl et al. 2016
  author: Ståhl, P. L. and Salmén, F. and Vickovic, S. and others
  title: Visualization and analysis of gene expression in tissue sections by spatial transcriptomics
  journal: Science
  year: 2016
  volume: 353
  pages: 78--82
  doi: 10.1126/science.aaf2403

goltsev2018codex:
  data: Goltsev et al. 2018
  author: Goltsev, Y. and Samusik, N. and Kennedy-Darling, J. and others
  title: Deep profiling of mouse splenic architecture with CODEX multiplexed imaging
  journal: Cell
  year: 2018
  volume: 174
  pages: 968--981
  doi: 10.1016/j.cell.2018.07.010

lohoff2022embryo:
  data: Lohoff et al. 2022
  author: Lohoff, T. and Ghazanfar, S. and Missarova, A. and others
  title: Integration of spatial and single-cell transcriptomic data elucidates mouse organogenesis
  journal: Nature Biotechnology
  year: 2022
  volume: 40
  pages: 74--85
  doi: 10.1038/s41587-021-01006-2
