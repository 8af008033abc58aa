"""Downstream analyses of one result's domains: UMAP, PAGA, marker genes, subclusters and enrichment."""
