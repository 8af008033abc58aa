"""Load the labels of a sample: from a column of `obs`, a label table, or a file of drawn shapes."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from tissuebench.datasets import keys, readers
from tissuebench.datasets.annotations.context import SampleContext
from tissuebench.datasets.annotations.image_loader import ImageLoader
from tissuebench.datasets.annotations.label_files import LabelColumn, read_labels
from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.compression import get_suffix, open_binary
from tissuebench.datasets.errors import InputError, make_unknown_name_error, wrap_read_errors
from tissuebench.datasets.notes import format_names
from tissuebench.datasets.source import NONE
from tissuebench.datasets.tables.text import normalise_header
from tissuebench.datasets.tissue import Image

DEFAULT_LABEL_FILE = "labels.csv"
SHAPE_SUFFIXES = (".json", ".geojson")
LABEL_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", *SHAPE_SUFFIXES)
XENIUM_PIXEL_SIZE = 0.2125  # µm


@dataclass(eq=False)
class LabelLoader:
    """Loads the labels of one sample, and records how.

    Attributes:
        context: The sample.
        image_loader: Provides the embedded image and its scale, on which shapes may have been drawn.
        notes: Display text on the decisions so far, by topic.
        label_file: The resolved path of the label file, once it has been read.
        label_file_rows: See `LabelColumn.label_file_rows`.
    """

    context: SampleContext
    image_loader: ImageLoader
    notes: dict[str, str] = field(default_factory=dict)
    label_file: Path | None = None
    label_file_rows: str | None = None

    def load_labels(self, fallback_labels: str | None, image: Image | None) -> pd.Categorical | None:
        """Load the first that exists of the option `labels`, `obs["label"]`, `labels.csv` and `fallback_labels`.

        Args:
            fallback_labels: `COLUMN` or `FILE[:COLUMN]`.
            image: The loaded image of the first section.

        Returns:
            The labels, shape (spots,), or None if the sample has none or the option is `none`.

        Raises:
            InputError: The labels cannot be found or matched to the spots, or have fewer than two classes.
        """
        context = self.context
        requested = context.options.labels or self._find_default_labels() or fallback_labels or NONE
        if requested == NONE:
            return None
        if obs_column := self._find_obs_column(requested):
            result = self._read_obs_column(obs_column)
        else:
            file, column = self._find_label_file(requested)
            is_drawing = get_suffix(file) in SHAPE_SUFFIXES
            result = self._read_shapes(file, image) if is_drawing else self._read_table(file, column)
            self.label_file = file.resolve()
        if len(result.labels.categories) < 2:
            raise InputError(
                f"{context.path}: the labels ({result.notes['labels']}) name fewer than two domains. "
                "Use '--labels none'."
            )
        self.notes |= result.notes
        self.label_file_rows = result.label_file_rows
        return result.labels

    def _find_obs_column(self, name: str) -> str | None:
        """Find the column `name`, or else the only one that differs from it in case and punctuation."""
        obs = self.context.data.obs
        if name in obs:
            return name
        if Path(name).suffix:
            return None
        columns = [column for column in obs if normalise_header(column) == normalise_header(name)]
        if len(columns) > 1:
            raise InputError(
                f"{self.context.path} has the columns {' and '.join(map(repr, columns))}. Choose one with --labels."
            )
        return next(iter(columns), None)

    def _find_default_labels(self) -> str | None:
        context = self.context
        if self._find_obs_column(keys.LABEL):
            return keys.LABEL
        if not context.path.is_dir():  # a labels.csv next to an .h5ad could belong to any file there
            return None
        prefixes = [f"{context.options.file_prefix}_", ""] if context.options.file_prefix else [""]
        for prefix in prefixes:
            for name in (f"{prefix}{DEFAULT_LABEL_FILE}", f"{prefix}{DEFAULT_LABEL_FILE}.gz"):
                if any((directory / name).is_file() for directory in context.directories):
                    return name
        return None

    def _find_label_file(self, requested: str) -> tuple[Path, str | None]:
        """Resolve `FILE[:COLUMN]` to a path and a column. A bare `COLUMN` may refer to labels.csv."""
        context = self.context
        file_part, _, column_part = requested.rpartition(":")
        interpretations = [(requested, None), (file_part, column_part)]
        if not (Path(requested).suffix or file_part):
            interpretations.append((DEFAULT_LABEL_FILE, requested))
        for name, column in interpretations:
            if file := context.find_sidecar_file(name):
                return file, column
        file_name = file_part or requested
        if "/" in requested or get_suffix(Path(file_name)) in LABEL_SUFFIXES:
            raise InputError(
                f"The label file {file_name} is neither in {context.directories[0]} nor in the working directory. "
                "Check the path."
            )
        raise make_unknown_name_error(f"label file or column for {context.path}:", requested, context.data.obs)

    def _read_obs_column(self, column: str) -> LabelColumn:
        labels = normalise_labels(self.context.data.obs[column])
        notes = {"labels": f"column {column!r}"}
        dropped_classes = normalise_labels(self.context.all_obs[column]).categories.difference(labels.categories)
        if len(dropped_classes):
            notes["classes left out"] = f"{format_names(dropped_classes)}, which only the spots that were left out have"
        return LabelColumn(labels, notes)

    def _read_table(self, file: Path, column: str | None) -> LabelColumn:
        context = self.context
        spots = context.data.obs_names.to_numpy(dtype=object)
        name_on_disk = context.options.file_prefix or readers.get_sample_name(context.path)
        sample_names = list(dict.fromkeys([context.name, name_on_disk]))
        sections = np.asarray(context.sections)
        return read_labels(file, column, spots, sections, sample_names, options=context.options, obs=context.data.obs)

    def _read_shapes(self, file: Path, image: Image | None) -> LabelColumn:
        from tissuebench.datasets.annotations import geojson, labelme

        context = self.context
        context.check_single_section(file)
        with wrap_read_errors(file), open_binary(file) as stream:
            document = json.load(stream)
        image = image or self.image_loader.embedded_images[0]
        if geojson.is_geojson(document):
            return geojson.read_annotations(file, document, context.coords, self._list_label_scales(image))
        if not image:
            raise InputError(f"{context.path} has no image to align {file} with. Give --image and --image-scale.")
        return labelme.read_regions(file, document, context.coords, image, self.image_loader.hires_scale)

    def _list_label_scales(self, image: Image | None) -> dict[str, float]:
        """List the units in which shapes may have been drawn, each with its number per coordinate unit."""
        if self.context.options.label_scale:
            return {"stated": self.context.options.label_scale}
        scales = {"the coordinates' unit": 1.0}
        if not image:  # the coordinates may be Xenium's µm, and Xenium Explorer draws on its morphology image
            scales["Xenium's image pixels"] = 1 / XENIUM_PIXEL_SIZE
        image_scales = {"hires pixels": self.image_loader.hires_scale, "image pixels": image.scale if image else None}
        for unit, scale in image_scales.items():
            if scale and scale not in scales.values():
                scales[unit] = scale
        return scales
