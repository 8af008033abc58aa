"""The analyses of one result, as a job that can be sent to another process."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tissuebench.datasets.tissue import Tissue
from tissuebench.harness.storage.migration import EXPRESSION_TABLES
from tissuebench.methods.blocks.preprocessing import log_normalise
from tissuebench.reports.analyses.analysis import build_analysis, select_analysed_spots
from tissuebench.reports.analyses.options import AnalysisOptions
from tissuebench.reports.figures.maps import draw_gene_maps
from tissuebench.reports.inputs import AnalysisTables

NORMALISED_DEPTH = 1e4


@dataclass(frozen=True)
class AnalysisJob:
    """The inputs of the analyses of one result.

    Attributes:
        spots: The spot table of the whole sample.
        domains: The domain indices of the whole sample, (spots,).
        tissue: The spots that `select_analysed_spots` returns.
        embedding: The embedding of those spots, (analysed spots, dimensions).
        options: The regions and genes to analyse.
    """

    spots: pd.DataFrame
    domains: np.ndarray
    tissue: Tissue
    embedding: np.ndarray
    options: AnalysisOptions

    @property
    def byte_count(self) -> int:
        """The approximate size of the inputs."""
        array_bytes = sum(array.nbytes for array in (self.tissue.x.data, self.tissue.x.indices, self.embedding))
        return array_bytes + int(self.spots.memory_usage().sum())

    def compute_tables(self) -> AnalysisTables:
        """Return the tables to store. It uses one thread, so that they do not depend on the number of CPUs.

        Raises:
            InputError: If the file of gene sets is invalid.
        """
        with threadpool_limits(1):
            log_values = log_normalise(self.tissue.x, self.tissue.values, NORMALISED_DEPTH)
            analysis = build_analysis(self.spots, self.domains, self.tissue, log_values, self.embedding)
            tables = analysis.compute_tables(self.options)
        # An output directory holds no expression values, so only their maps are stored.
        expression_tables = {name: tables.pop(name) for name in EXPRESSION_TABLES}
        analysed_spots = self.spots.iloc[select_analysed_spots(len(self.spots))]
        return tables | {"gene_maps": draw_gene_maps(analysed_spots, expression_tables)}


def import_libraries() -> None:
    """Do nothing. A worker imports this module to call it, and is then ready when the first job arrives."""
