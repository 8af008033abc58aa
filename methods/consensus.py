"""This project's ensemble: consensus clustering of several label-free partitions."""

import re

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.baselines.banksy import BANKSY
from tissuebench.methods.baselines.cellcharter import CellCharter
from tissuebench.methods.baselines.mender import MENDER
from tissuebench.methods.baselines.single_cell import KMeans
from tissuebench.methods.development_samples import DEVELOPMENT_SAMPLE_SIGNATURES
from tissuebench.methods.interface import Method, Task
from tissuebench.methods.potts_mixture import PottsMixture
from tissuebench.methods.registry import get_method_class
from tissuebench.methods.smooth_pca import SmoothPCA, compute_default_components

LINKAGE_SPOT_COUNT = 2000
MIN_CORE_SIZE_FRACTION = 0.1  # of the mean domain size
TIE_JITTER = 1e-7
# The factor of the default components, and the scale, of each `smooth-pca` among the default members.
SMOOTH_PCA_SETTINGS = ((1, 0.5), (1, 1), (1, 2), (1, 4), (0.6, 1), (0.6, 2), (1.4, 1), (1.4, 2))
OTHER_VOTE_COUNT = 2


class Consensus(Method):
    """Assigns each spot to the core cluster with which the members most often co-cluster it.

    It has no embedding. Its output `confidence` is that core's fraction of the spot's total affinity, from 1/K to 1.

    Attributes:
        methods: The members: names of built-in methods joined by "+", such as "banksy+stagate+smooth-pca". Each has
            its default parameters and one vote. By default, 20 votes from six methods.
    """

    name = "consensus"
    kind = "own"
    clustering = None
    refinement = "vote"
    spot_bytes = 1_000
    developed_on = DEVELOPMENT_SAMPLE_SIGNATURES
    search_space = {"methods": [None, "smooth-pca+potts-mixture+banksy", "smooth-pca+potts-mixture+bass"]}

    methods: str | None = None

    def __post_init__(self) -> None:
        self._create_chosen_members()

    def members(self, tissue: Tissue) -> dict[str, Method]:
        """Declare a member for each vote. Equal members are computed once."""
        members = self._create_chosen_members() or create_default_members(tissue)
        return {str(index): member for index, member in enumerate(members)}

    def get_skip_reason(self, tissue: Tissue, labelled: bool) -> str | None:
        for member in self.members(tissue).values():
            if reason := member.get_skip_reason(tissue, labelled):
                return f"has the member {member.name}, which {reason}"
        return None

    def fit(self, task: Task) -> None:
        partitions = np.column_stack(list(task.members.values()))
        self.affinities = compute_affinities(partitions, task.required_k, task.seed)

    def embed(self) -> None:
        return None

    def predict(self) -> np.ndarray:
        return self.affinities.argmax(axis=1)

    def outputs(self) -> dict[str, np.ndarray]:
        return {"confidence": self.affinities.max(axis=1) / np.maximum(self.affinities.sum(axis=1), 1e-30)}

    def _create_chosen_members(self) -> list[Method]:
        if self.methods is None:
            return []
        members = [get_method_class(name)() for name in re.findall(r"[^+,\s]+", self.methods)]
        if len(members) < 2:
            raise InputError(f"consensus.methods is {self.methods!r}. Join two or more names by '+': banksy+stagate.")
        for member in members:
            if "labels" in member.needs:
                raise InputError(f"consensus.methods has {member.name}, which needs labels. Members receive none.")
        return members


def create_default_members(tissue: Tissue) -> list[Method]:
    """Return a member for each vote: smoothing at several scales, Potts models, neighbourhood features and k-means."""
    smoothers: list[Method] = [
        SmoothPCA(components=compute_default_components(tissue, factor), scale=scale)
        for factor, scale in SMOOTH_PCA_SETTINGS
    ]
    potts_models = [PottsMixture(emission="gaussian"), PottsMixture(emission="states")]
    others = [*potts_models, BANKSY(), MENDER(), CellCharter(), KMeans()]
    return smoothers + OTHER_VOTE_COUNT * [other for other in others if not other.get_skip_reason(tissue, False)]


def compute_affinities(partitions: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Compute each spot's mean co-association with the spots of each core cluster.

    The cores are found in a subsample, so no cost is quadratic in the number of spots.

    Args:
        partitions: The domains of each member, numbered from 0, shape (spots, members).
        k: The number of cores.
        seed: Seeds the subsample.

    Returns:
        Values in [0, 1], shape (spots, cores).
    """
    subsample_size = max(LINKAGE_SPOT_COUNT, 4 * k)
    subsample = partitions[np.random.default_rng(seed).permutation(len(partitions))[:subsample_size]]
    cores = [subsample[spots] for spots in find_core_clusters(subsample, k)]
    affinities = np.zeros((len(partitions), len(cores)), dtype=np.float32)
    for member_index, domains in enumerate(partitions.T):
        fractions = [np.bincount(core[:, member_index], minlength=domains.max() + 1) / len(core) for core in cores]
        affinities += np.array(fractions, dtype=np.float32).T[domains]
    return affinities / partitions.shape[1]


def find_core_clusters(partitions: np.ndarray, k: int) -> list[np.ndarray]:
    """Cluster spots by average linkage on the fraction of members that separate them.

    The tree is cut at the first level where k clusters have at least `MIN_CORE_SIZE_FRACTION` of the mean size.

    Args:
        partitions: Shape (spots, members).
        k: The number of cores.

    Returns:
        The spot indices of the k largest clusters, largest first.
    """
    distances = pdist(partitions, "hamming")
    # With few members most distances are tied, and SciPy 1.18's average linkage can then return an invalid tree.
    tree = linkage(distances + TIE_JITTER * np.random.default_rng(0).random(len(distances)), "average")
    for cluster_count in range(k, 4 * k):
        clusters = fcluster(tree, cluster_count, "maxclust") - 1
        sizes = np.bincount(clusters)
        if (sizes >= MIN_CORE_SIZE_FRACTION * len(clusters) / k).sum() >= k:
            break
    return [np.flatnonzero(clusters == cluster) for cluster in np.argsort(-sizes, kind="stable")[:k]]
