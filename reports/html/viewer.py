"""The files of the interactive viewer on a sample's page.

The data is a script, because a page that is opened from a file may load scripts but may not fetch anything.
"""

import base64
import importlib.util
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tissuebench.datasets.subsample import subsample_indices
from tissuebench.reports.figures.maps import FADED_OPACITY, UNLABELLED_COLOUR, UNLABELLED_NAME, get_palette
from tissuebench.reports.html.page_writer import TEMPLATE_DIRECTORY, format_data_url
from tissuebench.reports.html.sample_page import ANNOTATION_TITLE, SamplePage, list_result_details

MAX_VIEWER_SPOTS = 200_000
MIN_WEBGL_SPOTS = 20_000  # below this, a 2D canvas is fast enough
POSITION_STEPS = 2**16 - 1  # along the longer side of the frame
SCRIPT_DIRECTORY = "scripts"
BOKEH_SCRIPTS = ("bokeh.min.js", "bokeh-gl.min.js", "bokeh-api.min.js")
VIEWER_SCRIPT = "viewer.js"


@dataclass(frozen=True)
class Viewer:
    """The viewer of one sample, as its template receives it.

    Attributes:
        script_paths: The scripts to load, in order, relative to the report's directory.
        has_image: Whether the sample has a histology image.
        note: The text below it.
    """

    script_paths: list[str]
    has_image: bool
    note: str


def copy_viewer_scripts(directory: Path) -> None:
    """Copy BokehJS from its Python package, and the viewer's own script, into the report's `directory`."""
    specification = importlib.util.find_spec("bokeh")  # importing the package would take half a second
    if specification is None or specification.origin is None:
        raise ModuleNotFoundError("The report needs the package bokeh. Reinstall tissuebench.", name="bokeh")
    bokeh_directory = Path(specification.origin).parent / "server" / "static" / "js"
    (directory / SCRIPT_DIRECTORY).mkdir()
    for path in [*(bokeh_directory / name for name in BOKEH_SCRIPTS), TEMPLATE_DIRECTORY / VIEWER_SCRIPT]:
        shutil.copyfile(path, directory / SCRIPT_DIRECTORY / path.name)


def write_viewer(page: SamplePage, rows: list[pd.Series], directory: Path, data_path: str) -> Viewer:
    """Write the data of a sample's viewer.

    Args:
        page: The sample's page.
        rows: The results that the viewer offers. It starts with the first.
        directory: The report's directory.
        data_path: The path of the data's script, relative to `directory`.
    """
    sample = page.sample
    renderer = page.renderer
    spot_indices = subsample_indices(len(sample.spots), MAX_VIEWER_SPOTS)
    scale = POSITION_STEPS / max(renderer.size)
    x, y = np.rint(scale * renderer.positions[spot_indices]).T
    sections = sample.spots["section"].cat
    role_masks: dict[str, int] = {}  # the index of each distinct encoded mask, since a split's results share one
    layers = [_build_annotation_layer(page, spot_indices)] if renderer.class_names else []
    layers += [_build_result_layer(page, row, spot_indices, role_masks) for row in rows]
    spacing = max(renderer.spot_spacing, 1) * np.sqrt(len(sample.spots) / len(spot_indices))
    data = {
        "backend": "canvas" if len(spot_indices) < MIN_WEBGL_SPOTS else "webgl",
        "size": [round(scale * length) for length in renderer.size],
        "spotSpacing": round(scale * spacing),
        "x": _encode_integers(x),
        "y": _encode_integers(y),
        "sectionNames": list(map(str, sections.categories)),
        "sectionIndices": _encode_integers(sections.codes.to_numpy()[spot_indices]),
        "sectionBoxes": [[name, *np.rint(scale * box).tolist()] for name, box in renderer.section_boxes.items()],
        "image": format_data_url(sample.histology_jpeg, "jpeg") if sample.histology_jpeg else None,
        "fadedOpacity": FADED_OPACITY,
        "fadedMasks": list(role_masks),
        "layers": layers,
    }
    (directory / data_path).write_text(f"const viewerData = {json.dumps(data, separators=(',', ':'))};\n", "ascii")
    note = "Drag to pan, and scroll or pinch to zoom. The colours are those of the maps below."
    if len(spot_indices) < len(sample.spots):
        note += f" The viewer shows a fixed sample of {len(spot_indices):,} of the {len(sample.spots):,} spots."
    scripts = [f"{SCRIPT_DIRECTORY}/{name}" for name in (*BOKEH_SCRIPTS, VIEWER_SCRIPT)]
    return Viewer([data_path, *scripts], bool(sample.histology_jpeg), note)


def _build_annotation_layer(page: SamplePage, spot_indices: np.ndarray) -> dict[str, Any]:
    names = list(page.renderer.class_names)
    colours = get_palette(len(names))[: len(names)].tolist()
    labels = page.renderer.labels[spot_indices]
    if labels.min() < 0:
        labels = np.where(labels < 0, len(names), labels)
        names.append(UNLABELLED_NAME)
        colours.append(UNLABELLED_COLOUR)
    return {
        "isAnnotation": True,
        "title": ANNOTATION_TITLE,
        "variant": "",
        "details": "",
        "names": names,
        "colours": colours,
        "indices": _encode_integers(labels),
        "fadedMask": None,
    }


def _build_result_layer(
    page: SamplePage, row: pd.Series, spot_indices: np.ndarray, role_masks: dict[str, int]
) -> dict[str, Any]:
    result = page.sample.results[row["result_id"]]
    colour_indices = page.match_colours(result.domains)
    mask_index = None
    if result.unscored_mask is not None:
        mask_index = role_masks.setdefault(_encode_integers(result.unscored_mask[spot_indices]), len(role_masks))
    return {
        "isAnnotation": False,
        "title": row["entry"],
        "variant": _format_variant(row),
        "details": " · ".join(list_result_details(row)),
        "names": page.list_domain_names(row),
        "colours": get_palette(colour_indices.max() + 1)[colour_indices].tolist(),
        "indices": _encode_integers(result.domains[spot_indices]),
        "fadedMask": mask_index,
    }


def _format_variant(row: pd.Series) -> str:
    """Return what distinguishes the results of one entry on one sample: the K, and the label split."""
    variant = f"K = {row['k_found']} (auto)" if pd.isna(row["k_requested"]) else f"K = {row['k_requested']}"
    return f"{variant}, {row['split']} split, {row['revealed']:.0%} revealed" if row["split"] else variant


def _encode_integers(values: np.ndarray) -> str:
    """Return the bytes per value, a colon, and the non-negative `values` as little-endian integers in Base64."""
    dtype = np.min_scalar_type(int(values.max())).newbyteorder("<")
    return f"{dtype.itemsize}:{base64.b64encode(values.astype(dtype).tobytes()).decode()}"
