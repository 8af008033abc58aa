"""The data that the harness passes to the study page."""

from dataclasses import dataclass

import numpy as np

from tissuebench.reports.domain_names import DomainNames
from tissuebench.reports.inputs import AnalysisTables


@dataclass(frozen=True)
class StudyData:
    """The study of one analysed result. Its size does not depend on the number of spots.

    Attributes:
        result_id: The result.
        names: The names of its domains.
        colour_indices: The palette index of each domain on the sample's page, (domains,).
        tables: "sizes" (`count_domain_spots` by `section`) and "contacts" (`count_contacts`). Where they apply and are
            available, also "cell_types" (`count_domain_spots` by `cell_type`) and those of `compare_conditions`.
        omissions: What is missing from `tables`, and why.
    """

    result_id: str
    names: DomainNames
    colour_indices: np.ndarray
    tables: AnalysisTables
    omissions: list[str]
