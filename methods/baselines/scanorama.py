"""Scanorama (Hie et al. 2019): non-spatial batch correction, through its authors' optional package."""

import importlib.util

import numpy as np
from pydantic import PositiveInt
from scipy.sparse import csr_matrix

from tissuebench.datasets.tissue import Tissue, iter_group_indices
from tissuebench.methods.blocks.preprocessing import log_normalise, select_variable_genes
from tissuebench.methods.interface import EmbeddingMethod, Task

BATCH_SIZE = 500  # without batches, Scanorama allocates (spots, matches); they do not change the result


class Scanorama(EmbeddingMethod):
    """Integrates the sections' log-normalised highly variable genes.

    Attributes:
        genes: The number of highly variable genes.
        components: The dimensions of the integrated embedding.
    """

    name = "scanorama"
    kind = "package"
    needs = ("sections",)
    clustering = "leiden"
    batch_correction = False
    spot_bytes = 15_000
    citation = "Hie et al., Nature Biotechnology 2019"
    search_space = {"components": [30, 50, 100]}

    genes: PositiveInt = 2000
    components: PositiveInt = 100

    def fit(self, task: Task) -> None:
        import scanorama

        tissue = task.tissue
        columns = select_variable_genes(tissue, self.genes)
        x = log_normalise(tissue.x, tissue.values, 1e4)[:, columns]
        spots_by_section = list(iter_group_indices(tissue.sections))
        matrices = [csr_matrix(x[spots]) for spots in spots_by_section]
        gene_names = [list(tissue.genes[columns])] * len(matrices)
        embeddings, _ = scanorama.integrate(
            matrices, gene_names, dimred=self.components, seed=task.seed, batch_size=BATCH_SIZE, verbose=0
        )
        self.embedding = np.vstack(embeddings)[np.argsort(np.concatenate(spots_by_section))]

    def get_skip_reason(self, tissue: Tissue, labelled: bool) -> str | None:
        if reason := super().get_skip_reason(tissue, labelled):
            return reason
        return None if importlib.util.find_spec("scanorama") else "needs its package: pip install scanorama"
