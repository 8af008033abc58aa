"""The denoised expression of a whole sample, as a layer of an export."""

import numpy as np
from scipy.sparse import csr_array

from tissuebench.datasets.errors import InputError
from tissuebench.methods.blocks.clustering.knn_graphs import find_embedding_neighbours
from tissuebench.methods.blocks.spatial import build_directed_graph
from tissuebench.metrics.denoising import denoise_values
from tissuebench.metrics.neighbours import NEIGHBOUR_COUNT
from tissuebench.reports.schema import SampleRecord

MAX_LAYER_VALUE_COUNT = 10**9  # 4 GB as float32
BLOCK_VALUE_COUNT = 2**22


def check_layer_size(sample_name: str, record: SampleRecord) -> None:
    """Raise an `InputError` if the layer of the sample with `record` would exceed `MAX_LAYER_VALUE_COUNT`."""
    if record["spots"] * record["genes"] > MAX_LAYER_VALUE_COUNT:
        raise InputError(
            f"--denoise holds at most {MAX_LAYER_VALUE_COUNT:,} values, and {sample_name} has {record['spots']:,} "
            f"spots × {record['genes']:,} genes. Leave it out, or repeat the run with --min-spots to drop genes."
        )


def compute_denoised_layer(x: csr_array, embedding: np.ndarray) -> np.ndarray:
    """Average each spot with its nearest neighbours in an embedding. Large samples use approximate neighbours.

    Args:
        x: The values, (spots, genes).
        embedding: Shape (spots, dimensions).

    Returns:
        The means, (spots, genes), float32. Only one block of genes is held densely besides them.
    """
    graph = build_directed_graph(find_embedding_neighbours(embedding, NEIGHBOUR_COUNT - 1)[1])
    columns = x.tocsc()
    layer = np.empty(x.shape, dtype=np.float32)
    block_width = max(1, BLOCK_VALUE_COUNT // x.shape[0])
    for start in range(0, x.shape[1], block_width):
        block = slice(start, start + block_width)
        layer[:, block] = denoise_values(columns[:, block].toarray(order="C"), graph)
    return layer
