"""The metrics, as pure functions from arrays to scores: `from tissuebench.metrics import ari`.

Each has the name of its column in `results.csv`, except `marker_gini` (`gini`) and `order_recovery` (`trajectory`).
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from tissuebench.metrics.registry import METRICS

if TYPE_CHECKING:
    from tissuebench.metrics.agreement import accuracy, ami, ari, completeness, f1, homogeneity, nmi
    from tissuebench.metrics.common_space import coherence
    from tissuebench.metrics.denoising import marker_gini
    from tissuebench.metrics.mixing import batch_silhouette, ilisi
    from tissuebench.metrics.purity import rogue
    from tissuebench.metrics.seed_agreement import stability
    from tissuebench.metrics.separation import calinski_harabasz, davies_bouldin, silhouette
    from tissuebench.metrics.spatial import boundary_accuracy, chaos, pas
    from tissuebench.metrics.spatial_agreement import spari
    from tissuebench.metrics.trajectory import order_recovery

__all__ = [
    "accuracy",
    "ami",
    "ari",
    "batch_silhouette",
    "boundary_accuracy",
    "calinski_harabasz",
    "chaos",
    "coherence",
    "completeness",
    "davies_bouldin",
    "f1",
    "homogeneity",
    "ilisi",
    "marker_gini",
    "nmi",
    "order_recovery",
    "pas",
    "rogue",
    "silhouette",
    "spari",
    "stability",
]

_LOCATION_BY_NAME = {location.partition(":")[2]: location for location, _ in METRICS.values()}
_LOCATION_BY_NAME["stability"] = "seed_agreement:stability"  # it scores several trials, so the registry omits it


def __getattr__(name: str) -> Any:
    """Import the metric `name` on first use, so that reading the registry does not import NumPy."""
    if name not in _LOCATION_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_LOCATION_BY_NAME[name]}")
