"""DeepST (Xu et al., Nucleic Acids Research 2022)."""
