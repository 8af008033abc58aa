"""SpaGCN (Hu et al., Nature Methods 2021)."""
