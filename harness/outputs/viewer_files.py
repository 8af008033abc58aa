"""Write the domains of one section for Loupe Browser, Xenium Explorer and QuPath."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import shapely

from tissuebench.datasets.section_metadata import SectionMetadata
from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.outputs.outlines import trace_outlines
from tissuebench.reports.figures.maps import get_palette
from tissuebench.reports.spreadsheet import format_csv

log = logging.getLogger("tissuebench")


class SectionPaths(NamedTuple):
    """The files that a section can have."""

    loupe: Path
    xenium: Path
    outlines: Path

    @classmethod
    def build(cls, directory: Path, stem: str, column: str) -> Self:
        """Name the files after the section's `stem` and, if they hold only one result, after its `column`."""
        names = (f"{stem}.loupe.csv", f"{stem}.{column}.xenium.csv", f"{stem}.{column}.geojson")
        return cls(*(directory / name for name in names))


def write_viewer_files(
    spots: pd.DataFrame, groups: pd.DataFrame, main_column: str, section: SectionMetadata, paths: SectionPaths
) -> Iterator[Path]:
    """Write the files that apply to a section, and yield the path of each once it is written.

    Args:
        spots: The section's rows of the spot table.
        groups: The same rows, with a categorical column of domain names for each result.
        main_column: The result for the formats that hold only one.
        section: The section's metadata.
        paths: The paths to write to.
    """
    write_file(paths.loupe, format_csv(pd.concat([spots["spot"].rename("Barcode"), groups], axis=1)))
    yield paths.loupe
    if section.is_xenium:
        write_file(paths.xenium, format_csv(pd.DataFrame({"cell_id": spots["spot"], "group": groups[main_column]})))
        yield paths.xenium
    if "z" in spots and spots["z"].nunique() > 1:
        log.info("%s is not written, because the section is a volume.", paths.outlines.name)
        return
    pixels = np.c_[spots[["x", "y"]], np.ones(len(spots))] @ np.reshape(section.pixel_transform, (2, 3)).T
    write_file(paths.outlines, _format_geojson(pixels, groups[main_column].array))
    yield paths.outlines


def _format_geojson(pixels: np.ndarray, groups: pd.Categorical) -> str:
    """Return a feature collection with one QuPath annotation for each domain that the section has."""
    palette = get_palette(len(groups.categories))
    features = []
    for domain, outline in trace_outlines(pixels, groups.codes).items():
        name = groups.categories[domain]
        classification = {"name": name, "color": list(bytes.fromhex(palette[domain].removeprefix("#")))}
        properties = {"objectType": "annotation", "name": name, "classification": classification}
        features.append({"type": "Feature", "geometry": shapely.geometry.mapping(outline), "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False) + "\n"
