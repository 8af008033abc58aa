"""Wrap a count matrix in the `AnnData` that readers return."""

import pandas as pd
from anndata import AnnData


def build_anndata(x: object, spots: object, genes: object) -> AnnData:
    """Build an `AnnData` without metadata.

    Args:
        x: A matrix, shape (spots, genes).
        spots: An array-like of row names.
        genes: An array-like of column names.
    """
    obs = pd.DataFrame(index=pd.Index(spots, dtype=object))
    var = pd.DataFrame(index=pd.Index(genes, dtype=object))
    return AnnData(x, obs=obs, var=var)
