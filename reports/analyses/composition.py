"""What the domains consist of and where they lie: their sizes, their cell types and their borders."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.spatial import KDTree

from tissuebench.datasets.tissue import iter_group_indices

CONTACT_NEIGHBOUR_COUNT = 6
MAX_CONTACT_DISTANCE = 1.5  # in units of the section's median distance to the fourth neighbour


def count_domain_spots(domains: np.ndarray, groups: pd.Categorical, group_column: str) -> pd.DataFrame:
    """Count the spots of each domain in each group.

    Args:
        domains: Domain indices, (spots,).
        groups: Shape (spots,). A spot with a missing value is not counted.
        group_column: The name of the groups' column.

    Returns:
        A row for each group and domain, even without spots: `group_column`, `domain` and `spots`.
    """
    shape = (len(groups.categories), domains.max() + 1)
    has_group = groups.codes >= 0
    cells = np.ravel_multi_index((groups.codes[has_group], domains[has_group]), shape)
    index = pd.MultiIndex.from_product([groups.categories, range(shape[1])], names=[group_column, "domain"])
    return pd.DataFrame({"spots": np.bincount(cells, minlength=len(index))}, index).reset_index()


def compute_condition_fractions(section_sizes: pd.DataFrame) -> pd.DataFrame:
    """Pool the sections of each donor, so that every donor has the same weight in its condition.

    Args:
        section_sizes: A row for each section and domain, with `donor`, `condition`, `domain` and `spots`.

    Returns:
        A row for each donor, condition and domain: those columns, and the `fraction` of the donor's spots.
    """
    rows = section_sizes[section_sizes["condition"] != ""]
    sizes = rows.groupby(["condition", "donor", "domain"], sort=False)["spots"].sum()
    return (sizes / sizes.groupby(["condition", "donor"]).transform("sum")).rename("fraction").reset_index()


def count_contacts(spots: pd.DataFrame, domains: np.ndarray) -> pd.DataFrame:
    """Count the pairs of adjacent spots between each two domains.

    Two spots of one section are adjacent if one is among the other's six nearest, and no gap in the tissue lies
    between them.

    Args:
        spots: The spot table: `section`, `x`, `y`, and `z` if it has one.
        domains: Domain indices, (spots,).

    Returns:
        A row for each ordered pair of different domains: `domain`, `neighbour`, `contacts`, and the `fraction` of the
        domain's contacts with all other domains, which is NaN if it has none.
    """
    domain_count = domains.max() + 1
    coords = spots.filter(["x", "y", "z"]).to_numpy(float)
    contacts = np.zeros((domain_count, domain_count), dtype=int)
    for indices in iter_group_indices(spots["section"].cat.codes.to_numpy()):
        ranks = range(1, min(CONTACT_NEIGHBOUR_COUNT + 1, len(indices)) + 1)  # with the spot itself
        distances, neighbours = KDTree(coords[indices]).query(coords[indices], ranks)
        section_domains = domains[indices]
        is_contact = distances <= MAX_CONTACT_DISTANCE * np.median(distances[:, :5][:, -1])
        is_contact &= section_domains[neighbours] != section_domains[:, None]
        pairs = np.sort(np.c_[is_contact.nonzero()[0], neighbours[is_contact]], axis=1)
        pair_domains = section_domains[np.unique(pairs, axis=0)]
        contacts += coo_array((np.ones(len(pair_domains), int), tuple(pair_domains.T)), contacts.shape).toarray()
    first, second = np.nonzero(~np.eye(domain_count, dtype=bool))
    table = pd.DataFrame({"domain": first, "neighbour": second, "contacts": (contacts + contacts.T)[first, second]})
    return table.assign(fraction=table["contacts"] / table.groupby("domain")["contacts"].transform("sum"))
