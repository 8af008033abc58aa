"""GraphST (Long et al., Nature Communications 2023)."""
