"""The sections of a sample's page that show all methods: their maps, their disagreement, and each class's F1."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import PIL.Image
import PIL.ImageOps

from tissuebench.metrics.agreement import compute_class_f1, compute_contingency_table, match_domains_to_classes
from tissuebench.reports.domain_names import format_domain_name
from tissuebench.reports.figures.grids import plot_map_grid
from tissuebench.reports.figures.maps import MapImage, MapRenderer, build_legend, decode_image, match_domain_colours
from tissuebench.reports.figures.method_charts import plot_loss_curves
from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.components import PageSection, Table
from tissuebench.reports.inputs import SampleData
from tissuebench.reports.schema import SampleRecord
from tissuebench.reports.statistics.leaderboard import Leaderboard
from tissuebench.reports.table_formats import format_numbers

ANNOTATION_TITLE = "Annotation"
GRID_COLUMN_COUNT = 6
THUMBNAIL_PIXELS = 240
MAX_LEGEND_DOMAINS = 100
SEED_NOTE = "Each method's seed nearest the mean."
UNIT_INTERVAL_OUTPUTS = ("histology_weight", "spatial_weight", "confidence")


class SamplePage:
    """Builds the sections of one sample's page.

    Args:
        sample: The sample's data.
        assets: Writes the figures and tables.
        first_row: The first result that is drawn, if any. Without an annotation, its domains decide the colours.

    Attributes:
        renderer: Draws the sample's maps.
        has_several_sections: Whether the sample has several tissue sections.
        legend: The colours of the annotated classes, or else of the domains of `first_row`, by name.
        colour_rule: Sentences that state how `match_colours` colours a domain.
        thumbnails: A small copy of the annotation and of the first map of each entry drawn so far, by title.
    """

    def __init__(self, sample: SampleData, assets: AssetWriter, first_row: pd.Series | None) -> None:
        self.sample = sample
        self.assets = assets
        self.renderer = MapRenderer(sample.spots)
        self.has_several_sections = len(sample.spots["section"].cat.categories) > 1
        self.legend = self.renderer.build_class_legend()
        self.colour_rule = _format_colour_rule("annotated class")
        self.thumbnails: dict[str, MapImage] = {}
        self._colour_reference = self.renderer.labels
        self._drawn_arrays: set[tuple[str, str, bytes]] = set()
        self._reference_maps = []
        if sample.histology_jpeg:
            pixels = self.renderer.draw_histology(decode_image(sample.histology_jpeg))
            self._reference_maps.append(MapImage("Image", pixels, image_format="jpeg"))
        if self.renderer.class_names:
            annotation = MapImage(ANNOTATION_TITLE, self.renderer.draw_categories(self.renderer.labels))
            self._reference_maps.append(annotation)
            self._add_thumbnail(annotation)
        elif first_row is not None:
            self._colour_reference = sample.results[first_row["result_id"]].domains
            names = self.list_domain_names(first_row)
            self.legend = build_legend(names[:MAX_LEGEND_DOMAINS])
            self.colour_rule = (
                f"The legend has the domains of {first_row['entry']} in the page's first map. "
                + _format_colour_rule("domain of that map")
            )

    def list_domain_names(self, row: pd.Series) -> list[str]:
        """Return the display name of each domain of a result: its number, with its name or its most frequent class."""
        result = self.sample.results[row["result_id"]]
        defaults = [
            f"{domain} ({self.renderer.class_names[class_counts.argmax()]})" if class_counts.any() else ""
            for domain, class_counts in enumerate(compute_contingency_table(self.renderer.labels, result.domains))
        ]
        return [format_domain_name(domain, result.names, default) for domain, default in enumerate(defaults)]

    def match_colours(self, domains: np.ndarray) -> np.ndarray:
        """Return the palette index of each domain of `domains`, (spots,), as `colour_rule` states."""
        return match_domain_colours(domains, self._colour_reference, len(self.renderer.class_names))

    def draw_result(self, row: pd.Series) -> MapImage:
        """Return the map of a result, with its score and its seed."""
        result = self.sample.results[row["result_id"]]
        pixels = self.renderer.draw_categories(self.match_colours(result.domains)[result.domains], result.unscored_mask)
        return MapImage(row["entry"], pixels, list_result_details(row))

    def format_description(self, record: SampleRecord) -> str:
        """Return the line below the page's title. `record` is the sample's entry in the manifest."""
        description = f"{record['spots']:,} spots × {record['genes']:,} features · {record['values']}"
        if self.has_several_sections:
            description += f" · sections, row by row: {', '.join(self.sample.spots['section'].cat.categories)}"
        return description

    def iter_sections(self, leaderboard: Leaderboard, rows: list[pd.Series]) -> Iterator[PageSection]:
        """Draw the results of one leaderboard.

        Args:
            leaderboard: The leaderboard.
            rows: Its `get_typical_results` for this sample.

        Yields:
            The section of the domain maps, and then, if there are any, those of the disagreement and other outputs
            and of the training curves. Outputs and curves that the page already shows are not repeated.
        """
        if not rows:
            return
        maps = [self.draw_result(row) for row in rows]
        for map_image in maps:
            self._add_thumbnail(map_image)
        note = f"{SEED_NOTE} {self.colour_rule}"
        if leaderboard.is_semi_supervised:
            note += " Spots that were not scored are pale."
        section = self.build_map_section(leaderboard.title, "maps", self._reference_maps + maps, self.legend, note)
        section.heading_level = 2
        if self.renderer.class_names:
            section.tables = [self._write_f1_table(rows)]
        yield section

        partitions = [self.sample.results[row["result_id"]].domains for row in rows if row["kind"] != "control"]
        value_maps = [self._draw_disagreement(partitions)] if len(partitions) > 1 else []
        note = "A method disagrees on a spot if its domain there is not the majority's. " if value_maps else ""
        for row in rows:
            value_maps += self._draw_outputs(row)
        if value_maps:
            yield self.build_map_section("Per-spot values", "spots", value_maps, {}, f"{note}{SEED_NOTE}")
        losses_by_entry = {
            row["entry"]: losses
            for row in rows
            if self._select_new_arrays(row, losses := self.sample.results[row["result_id"]].losses)
        }
        if losses_by_entry:
            chart = self.assets.write_chart(f"losses {self.sample.name}", plot_loss_curves(losses_by_entry), SEED_NOTE)
            yield PageSection(title="Training loss", charts=[chart])

    def build_map_section(
        self, title: str, file_prefix: str, maps: list[MapImage], legend: dict[str, str], note: str
    ) -> PageSection:
        """Return a section that shows `maps`, and save them as one figure, named `file_prefix` and the sample."""
        figure = plot_map_grid(maps, GRID_COLUMN_COUNT, legend)
        map_grid = self.assets.write_chart(f"{file_prefix} {self.sample.name}", figure)
        return PageSection(
            title=title, note=note, legend=legend, maps=maps, map_grid=map_grid, has_wide_maps=self.has_several_sections
        )

    def _add_thumbnail(self, map_image: MapImage) -> None:
        if map_image.title not in self.thumbnails:
            size = (THUMBNAIL_PIXELS, THUMBNAIL_PIXELS)
            image = PIL.ImageOps.contain(PIL.Image.fromarray(map_image.pixels), size, PIL.Image.Resampling.NEAREST)
            self.thumbnails[map_image.title] = replace(map_image, pixels=np.asarray(image), legend=self.legend)

    def _select_new_arrays(self, row: pd.Series, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the `arrays` of a result that are not drawn yet. One fit can serve several K and label splits."""
        keys = {name: (row["entry"], name, values.tobytes()) for name, values in arrays.items()}
        new_arrays = {name: arrays[name] for name, key in keys.items() if key not in self._drawn_arrays}
        self._drawn_arrays.update(keys.values())
        return new_arrays

    def _write_f1_table(self, rows: list[pd.Series]) -> Table:
        labels = self.renderer.labels
        scores = []
        for row in rows:
            result = self.sample.results[row["result_id"]]
            scored_mask = labels >= 0 if result.unscored_mask is None else ~result.unscored_mask
            scores.append(compute_class_f1(labels[scored_mask], result.domains[scored_mask]))
        values = pd.DataFrame(scores, pd.Index([row["entry"] for row in rows], name="Method"))
        values = values.rename(columns=dict(enumerate(self.renderer.class_names)))
        cells = values.apply(format_numbers, args=(".2f",))
        return self.assets.write_table(
            f"f1 {self.sample.name}",
            cells.reset_index(allow_duplicates=True),
            values.reset_index(allow_duplicates=True),
            collapsed_title="F1 of each annotated class",
        )

    def _draw_disagreement(self, partitions: list[np.ndarray]) -> MapImage:
        aligned = [_align_domains(domains, self._colour_reference)[domains] for domains in partitions]
        fractions = compute_disagreement(np.array(aligned))
        pixels = self.renderer.draw_values(fractions, 0, fractions.max(), ".0%")
        return MapImage("Where the methods disagree", pixels, (f"of {len(partitions)} methods",))

    def _draw_outputs(self, row: pd.Series) -> list[MapImage]:
        maps = []
        for name, values in self._select_new_arrays(row, self.sample.results[row["result_id"]].outputs).items():
            low, high = (0, 1) if name in UNIT_INTERVAL_OUTPUTS else (values.min(), values.max())
            maps.append(MapImage(row["entry"], self.renderer.draw_values(values, low, high), (name.replace("_", " "),)))
        return maps


def list_result_details(row: pd.Series) -> tuple[str, ...]:
    """Return the parts of a result's caption: its score, its seed, and its K unless that is the requested one."""
    details = []
    if row["n_scored"] and pd.notna(row["ari"]):
        details.append(f"ARI {row['ari']:z.3f}")
    elif pd.notna(row.get("coherence")):
        details.append(f"coherence {row['coherence']:z.3f}")
    details.append(f"seed {row['seed']}")
    if pd.isna(row["k_requested"]) or row["k_found"] != row["k_requested"]:
        details.append(f"{row['k_found']} domains")
    return tuple(details)


def compute_disagreement(partitions: np.ndarray) -> np.ndarray:
    """Measure how much the methods disagree about each spot.

    Args:
        partitions: Domain indices that are matched to one reference, (methods, spots).

    Returns:
        The fraction of methods that do not give a spot its most frequent index, (spots,).
    """
    majority_sizes = np.zeros(partitions.shape[1], dtype=int)
    for domains in partitions:
        majority_sizes = np.maximum(majority_sizes, (partitions == domains).sum(axis=0))
    return 1 - majority_sizes / len(partitions)


def _align_domains(domains: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return a new index for each domain: that of its one-to-one match in `reference`, or else an unused one."""
    indices = match_domains_to_classes(reference, domains)
    unmatched_mask = indices < 0
    indices[unmatched_mask] = reference.max() + 1 + np.arange(unmatched_mask.sum())
    return indices


def _format_colour_rule(reference_name: str) -> str:
    return (
        f"A domain has the colour of the {reference_name} that is most frequent in it. If several domains would "
        "share a colour, the one with the largest overlap keeps it. Any other domain has a colour that is not in the "
        "legend."
    )
