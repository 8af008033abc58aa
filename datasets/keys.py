"""The keys under which an `AnnData` holds the parts of a sample. They follow scanpy and squidpy where possible."""

SPATIAL = "spatial"  # obsm: coordinates. uns: images, by section
LABEL = "label"  # obs
SECTION = "section"  # obs
DONOR = "donor"  # obs
CONDITION = "condition"  # obs
LIBRARY = "library_id"  # obs: by scanpy's convention, the keys of `uns["spatial"]`
SECTION_COLUMNS = (SECTION, LIBRARY)  # obs: the columns that define sections by default
GENE_IDS = "gene_ids"  # var
GRID = ["array_row", "array_col"]  # obs
NOTES = "tissuebench notes"  # uns: what a reader decided or dropped, by topic; never saved
INFO = "tissuebench"  # uns: the metadata of `Sample.to_anndata`, or a reader's `positions`, `filtered` and so on
