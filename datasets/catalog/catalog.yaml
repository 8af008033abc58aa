# The keys are the fields of `entries.Entry`, except that `folder` sets `directory` and `reading` sets `reader_options`.
# {sample} is the name of a sample, and {id} is its identifier at the publisher.
# Names that start with a dot are the defaults of a platform or a publisher.

.10x: &10x
  platform: Visium
  citation: 10x Genomics, public Visium data sets
  files: &10x-files
    filtered_feature_bc_matrix.h5: https://cf.10xgenomics.com/samples/spatial-exp/{id}_filtered_feature_bc_matrix.h5
    spatial.tar.gz: https://cf.10xgenomics.com/samples/spatial-exp/{id}_spatial.tar.gz
  unpack: &10x-unpack
    spatial.tar.gz: {members: "*spatial/*", into: spatial}

# The recorded checksums are those of squidpy's mirror.
.10x-mirrored: &10x-mirrored
  <<: *10x
  files: &10x-mirrored-files
    filtered_feature_bc_matrix.h5: https://exampledata.scverse.org/squidpy/10x_genomics/{id}/{id}_filtered_feature_bc_matrix.h5
    spatial.tar.gz: https://exampledata.scverse.org/squidpy/10x_genomics/{id}/{id}_spatial.tar.gz

.sdmbench: &sdmbench
  path: "{sample}.h5ad"
  files:
    "{sample}.h5ad": https://ndownloader.figshare.com/files/{id}

.merfish: &merfish
  platform: MERFISH
  citation: Moffitt et al. 2018, as squidpy distributes it
  labelled_by: Moffitt et al.
  folder: merfish
  path: merfish.h5ad
  files:
    merfish.h5ad: https://exampledata.scverse.org/squidpy/merfish.h5ad
  donor: Animal 1

dlpfc:
  summary: human prefrontal cortex, 12 slices of 3 donors
  platform: Visium
  citation: Maynard, Collado-Torres et al. 2021
  labelled_by: Maynard, Collado-Torres et al.
  path: "{sample}"
  files:
    "{sample}/filtered_feature_bc_matrix.h5": https://spatial-dlpfc.s3.us-east-2.amazonaws.com/h5/{sample}_filtered_feature_bc_matrix.h5
    "{sample}/spatial/tissue_hires_image.png": https://spatial-dlpfc.s3.us-east-2.amazonaws.com/images/{sample}_tissue_hires_image.png
    "{sample}/spatial/tissue_positions_list.csv": https://raw.githubusercontent.com/LieberInstitute/HumanPilot/044446d6bd8fc154aa74f7be62ec67effb1ec376/10X/{sample}/tissue_positions_list.txt
    "{sample}/spatial/scalefactors_json.json": https://raw.githubusercontent.com/LieberInstitute/HumanPilot/044446d6bd8fc154aa74f7be62ec67effb1ec376/10X/{sample}/scalefactors_json.json
    barcode_level_layer_map.tsv: https://raw.githubusercontent.com/LieberInstitute/HumanPilot/044446d6bd8fc154aa74f7be62ec67effb1ec376/10X/barcode_level_layer_map.tsv
  reading: {labels: ../barcode_level_layer_map.tsv}
  samples:
    "151507": {donor: Br5292, k: 7}
    "151508": {donor: Br5292, k: 7}
    "151509": {donor: Br5292, k: 7}
    "151510": {donor: Br5292, k: 7}
    "151669": {donor: Br5595, k: 5}
    "151670": {donor: Br5595, k: 5}
    "151671": {donor: Br5595, k: 5}
    "151672": {donor: Br5595, k: 5}
    "151673": {donor: Br8100, k: 7}
    "151674": {donor: Br8100, k: 7}
    "151675": {donor: Br8100, k: 7}
    "151676": {donor: Br8100, k: 7}

breast-block-a:
  <<: *10x-mirrored
  summary: human breast cancer, Block A section 1
  id: V1_Breast_Cancer_Block_A_Section_1
  labelled_by: the SEDR authors
  files:
    <<: *10x-mirrored-files
    metadata.tsv: https://raw.githubusercontent.com/JinmiaoChenLab/SEDR_analyses/00084465fa72cfccf54cee0d5b914cdadaee9961/data/BRCA1/metadata.tsv
  reading: {labels: "metadata.tsv:fine_annot_type"}
  k: 20

breast-idc:
  <<: *10x
  summary: human invasive ductal carcinoma, 4,727 spots
  id: 1.2.0/V1_Human_Invasive_Ductal_Carcinoma/V1_Human_Invasive_Ductal_Carcinoma
  labelled_by: the stMVC authors
  files:
    <<: *10x-files
    stMVC_test_data.zip: https://zenodo.org/record/7244758/files/stMVC_test_data.zip
  unpack:
    <<: *10x-unpack
    stMVC_test_data.zip: {members: "*IDC/*tissue_hires_image.json", into: polygons}
  reading: {labels: polygons/tissue_hires_image.json}
  k: 16

breast-dcis:
  <<: *10x-mirrored
  summary: human ductal carcinoma in situ, FFPE
  id: Visium_FFPE_Human_Breast_Cancer

her2st:
  summary: HER2-positive breast cancer, 8 patients
  platform: ST
  citation: Andersson et al. 2021
  labelled_by: the study's pathologist
  path: "{sample}"
  files:
    "{sample}/counts.tsv.gz": https://raw.githubusercontent.com/almaan/her2st/85df7411b987a7dec3feff9718b869a7a82091ec/data/ST-cnts/{sample}.tsv.gz
    "{sample}/positions.tsv": https://raw.githubusercontent.com/almaan/her2st/85df7411b987a7dec3feff9718b869a7a82091ec/data/ST-spotfiles/{sample}_selection.tsv
    "{sample}/labels.tsv": https://raw.githubusercontent.com/almaan/her2st/85df7411b987a7dec3feff9718b869a7a82091ec/data/ST-pat/lbl/{sample}_labeled_coordinates.tsv
  reading: {labels: "labels.tsv:label"}
  samples:
    A1: {donor: A, k: 6}
    B1: {donor: B, k: 5}
    C1: {donor: C, k: 4}
    D1: {donor: D, k: 4}
    E1: {donor: E, k: 4}
    F1: {donor: F, k: 4}
    G2: {donor: G, k: 7}
    H1: {donor: H, k: 7}

ovarian:
  <<: *10x-mirrored
  summary: human ovarian cancer, 3,493 spots
  id: Parent_Visium_Human_OvarianCancer
  k: 18

mouse-brain-coronal:
  <<: *10x-mirrored
  summary: mouse brain, coronal
  id: V1_Adult_Mouse_Brain

mouse-brain-posterior:
  <<: *10x-mirrored
  summary: mouse brain, sagittal posterior
  id: V1_Mouse_Brain_Sagittal_Posterior

mouse-olfactory-bulb:
  <<: *10x
  summary: mouse olfactory bulb
  id: 2.0.0/Visium_Mouse_Olfactory_Bulb/Visium_Mouse_Olfactory_Bulb

starmap-visual-cortex:
  summary: mouse visual cortex, 1,020 genes
  platform: STARmap
  citation: Wang et al. 2018, as SDMBench distributes it
  labelled_by: Wang et al., with the layers of STAGATE's file
  path: visual_cortex.h5ad
  files:
    visual_cortex.h5ad: https://ndownloader.figshare.com/files/40038688
  reading: {labels: label}
  k: 7

starmap-mpfc:
  <<: *sdmbench
  summary: mouse medial prefrontal cortex, 3 animals
  platform: STARmap
  citation: Wang et al. 2018, as SDMBench distributes it
  labelled_by: the BASS authors
  reading: {labels: Region}
  k: 4
  samples:
    BZ5: {id: 40038637, donor: BZ5}
    BZ9: {id: 40038640, donor: BZ9}
    BZ14: {id: 40038643, donor: BZ14}

stereoseq-bulb:
  summary: mouse olfactory bulb
  platform: Stereo-seq
  citation: Chen et al. 2022, as the SEDR authors distribute it
  path: tables
  files:
    Stero-seq.tar.gz: https://raw.githubusercontent.com/JinmiaoChenLab/SEDR_analyses/00084465fa72cfccf54cee0d5b914cdadaee9961/data/Stero-seq.tar.gz
  unpack:
    Stero-seq.tar.gz: {members: "*MouseOlfactoryBulb/*.tsv*", into: tables}

stereoseq-mosta-bulb:
  summary: mouse olfactory bulb, 2 annotated sections
  platform: Stereo-seq
  citation: Chen et al. 2022
  labelled_by: Chen et al.
  path: "Mouse_olfa_{sample}.h5ad"
  files:
    "Mouse_olfa_{sample}.h5ad": https://ftp.cngb.org/pub/SciRAID/stomics/STDS0000058/stomics/Mouse_olfa_{sample}.h5ad
  reading: {labels: annotation}
  samples: {S1: {}, S2: {}}

slideseq-hippocampus:
  summary: mouse hippocampus, 41,786 beads
  platform: Slide-seqV2
  citation: Stickels et al. 2021, as squidpy distributes it
  labelled_by: the squidpy authors
  path: slideseqv2.h5ad
  files:
    slideseqv2.h5ad: https://exampledata.scverse.org/squidpy/slideseqv2.h5ad
  reading: {labels: cluster, label_kind: cell types}

merfish:
  <<: *merfish
  summary: mouse hypothalamus, sections -4, -9 and -14
  reading: {labels: Cell_class, label_kind: cell types, sections: Bregma, select: {Bregma: [-4, -9, -14]}}

merfish-3d:
  <<: *merfish
  summary: mouse hypothalamus, 12 sections as one volume
  reading: {labels: Cell_class, label_kind: cell types, sections: none, coordinates: spatial3d}

merfish-domains:
  <<: *sdmbench
  summary: mouse hypothalamus, 5 sections of one animal
  platform: MERFISH
  citation: Moffitt et al. 2018, as SDMBench distributes it
  labelled_by: the BASS authors
  reading: {labels: Region}
  donor: Animal 1
  k: 8
  samples:
    "-4": {id: 40038526}
    "-9": {id: 40038529}
    "-14": {id: 40038532}
    "-19": {id: 40038535}
    "-24": {id: 40038538}

4i:
  summary: pixels of cultured cells, a section for each cell
  platform: 4i
  citation: Gut et al. 2018, as squidpy distributes it
  labelled_by: Gut et al., by clustering
  path: four_i.h5ad
  files:
    four_i.h5ad: https://exampledata.scverse.org/squidpy/four_i.h5ad
  reading: {labels: cluster, label_kind: cell types, sections: cell_id}
  k: 10

mibitof:
  summary: human colorectal tissue, fields of view point8, point16 and point23
  platform: MIBI-TOF
  citation: Hartmann et al. 2020, as squidpy distributes it
  labelled_by: Hartmann et al.
  path: mibitof.h5ad
  files:
    mibitof.h5ad: https://exampledata.scverse.org/squidpy/mibitof.h5ad
  reading: {labels: Cluster, label_kind: cell types, sections: library_id}

osmfish:
  summary: mouse somatosensory cortex, 33 genes
  platform: osmFISH
  citation: Codeluppi et al. 2018
  labelled_by: Codeluppi et al.
  path: cortex.loom
  files:
    cortex.loom: https://linnarssonlab.org/osmFISH/osmFISH_SScortex_mouse_all_cells.loom
  reading: {labels: Region, select: {Valid: [1]}}
  k: 11

# No published file of the following is in a supported format, so they load only from a local copy.

st-bulb:
  summary: mouse olfactory bulb, replicate 11
  platform: ST
  citation: Ståhl et al. 2016
  labelled_by: the Splotch authors
  path: rep11.h5ad
  k: 5

codex-spleen:
  summary: mouse spleen, 82,382 cells with their types as features
  platform: CODEX
  citation: Goltsev et al. 2018, as the CytoCommunity authors distribute it
  labelled_by: Goltsev et al.
  path: codex_1.h5ad
  k: 4

seqfish-embryo:
  summary: mouse embryo, 351 genes
  platform: seqFISH
  citation: Lohoff et al. 2022
  labelled_by: Lohoff et al.
  path: seqfish.h5ad
  reading: {labels: cell_type, label_kind: cell types}
