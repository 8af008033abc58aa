"""Spatial maps of one sample. Each pixel shows its nearest spot, so drawing costs the same for any number of spots."""

import colorsys
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import pandas as pd
import PIL.Image
import seaborn as sns
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgba_array
from scipy.spatial import KDTree

from tissuebench.datasets.subsample import QUADRATIC_METRIC_MAX_SPOTS, subsample_indices
from tissuebench.datasets.tissue import Image, iter_group_indices
from tissuebench.metrics.agreement import compute_contingency_table
from tissuebench.reports.figures.map_captions import append_colour_bar, draw_text_line
from tissuebench.reports.figures.png import encode_png

MIN_MAP_PIXELS = 380  # of the longer side
MAX_MAP_PIXELS = 880
MAX_HISTOLOGY_PIXELS = 2000  # of the longer side
SECTION_PITCH = 1.06  # in units of a section's side
MARGIN = 0.025  # in units of a section's side
UNLABELLED_COLOUR = "#d9d9d9"
UNLABELLED_NAME = "not annotated"
CONTINUOUS_COLOUR_MAP = "viridis"
FADED_OPACITY = 0.32


@dataclass(frozen=True)
class MapImage:
    """A rendered map with its caption.

    Attributes:
        title: The first line of the caption.
        pixels: RGB values, (height, width, 3).
        details: The parts of the second line, most important first.
        image_format: The encoding on a page, "png" or "jpeg".
        legend: The colours to list, by name, in a figure whose maps are of several samples.
    """

    title: str
    pixels: np.ndarray
    details: tuple[str, ...] = ()
    image_format: str = "png"
    legend: dict[str, str] = field(default_factory=dict)

    @property
    def subtitle(self) -> str:
        """The second line of the caption."""
        return " · ".join(self.details)


@cache
def get_palette(size: int) -> np.ndarray:
    """Return at least `size` distinct hex colours, then `UNLABELLED_COLOUR`. A longer palette extends a shorter one."""
    tab20 = sns.color_palette("tab20")
    colours = [to_hex(colour) for colour in [*tab20[::2], *tab20[1::2], *sns.color_palette("tab20b")]]
    colours = [colour for colour in colours if colour[1:3] != colour[3:5]]  # grey is reserved for unlabelled spots
    distinct_colours = dict.fromkeys(colours)
    step = 0
    while len(distinct_colours) < size:
        step += 1  # irrational increments spread the colours evenly, and never repeat
        hue, lightness, saturation = np.array([0.6180340, 0.4142136, 0.7320508]) * step % 1
        distinct_colours[to_hex(colorsys.hls_to_rgb(hue, 0.3 + 0.4 * lightness, 0.45 + 0.5 * saturation))] = None
    return np.array([*distinct_colours, UNLABELLED_COLOUR])


def match_domain_colours(domains: np.ndarray, labels: np.ndarray, class_count: int = 0) -> np.ndarray:
    """Give each domain the colour of its most frequent class, or else a colour that no class has.

    Of several domains with the same most frequent class, only the one with the most spots of it takes its colour.

    Args:
        domains: Domain indices, (spots,).
        labels: Class indices, (spots,), with −1 for an unlabelled spot.
        class_count: The number of classes, if the last ones may have no spot.

    Returns:
        Distinct palette indices, (domains,).
    """
    colour_indices = np.full(domains.max() + 1, -1)
    counts = compute_contingency_table(labels, domains)
    if counts.size:
        top_classes = counts.argmax(axis=1)
        top_counts = counts.max(axis=1)
        for class_index in np.unique(top_classes[top_counts > 0]):
            colour_indices[np.where(top_classes == class_index, top_counts, 0).argmax()] = class_index
    unmatched_mask = colour_indices < 0
    colour_indices[unmatched_mask] = max(class_count, labels.max() + 1) + np.arange(unmatched_mask.sum())
    return colour_indices


def build_legend(names: Sequence[str], colour_indices: np.ndarray | None = None) -> dict[str, str]:
    """Return the hex colour of each of `names`, from the palette at `colour_indices`, or else in order."""
    if colour_indices is None:
        colour_indices = np.arange(len(names))
    return dict(zip(names, get_palette(colour_indices.max(initial=0) + 1)[colour_indices], strict=True))


def encode_image(pixels: np.ndarray, image_format: str = "png") -> bytes:
    """Encode RGB `pixels`, (height, width, 3), as "png" or "jpeg"."""
    if image_format == "png":
        return encode_png(pixels)
    buffer = io.BytesIO()
    PIL.Image.fromarray(pixels).save(buffer, image_format, quality=88)
    return buffer.getvalue()


def decode_image(content: bytes) -> np.ndarray:
    """Return the pixels, (height, width, 3), of a result of `encode_image`."""
    return np.asarray(PIL.Image.open(io.BytesIO(content)))


def draw_gene_maps(spots: pd.DataFrame, values_by_kind: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Draw each gene on a scale from its minimum to its 99.5th percentile.

    Args:
        spots: The spot table.
        values_by_kind: Tables of spots × genes with the same columns, such as "raw" and "denoised".

    Returns:
        A row for each gene and kind: `gene`, `kind` and `png`.
    """
    renderer = MapRenderer(spots)
    rows = []
    for gene in next(iter(values_by_kind.values())):
        for kind, table in values_by_kind.items():
            pixels = renderer.draw_values(table[gene].to_numpy(), *table[gene].quantile([0, 0.995]))
            rows.append((gene, kind, encode_image(pixels)))
    return pd.DataFrame(rows, columns=["gene", "kind", "png"])


class MapRenderer:
    """Draws a sample's maps as RGB arrays, (height, width, 3). Sections fill a grid row by row, and y points down.

    If there are several sections, a line with their names is inserted above each row of them. The *frame* is the map
    without those lines, and its unit is the pixel.

    Args:
        spots: The spot table: `x`, `y`, `section`, and `label` if the sample is annotated.

    Attributes:
        class_names: The annotated classes, if any.
        labels: Class indices, (spots,), with −1 for an unlabelled spot.
        positions: The x and y of each spot in the frame, (spots, 2).
        size: The width and height of the frame.
        section_boxes: The left, top and right edge of the spots of each section in the frame, by section name.
    """

    def __init__(self, spots: pd.DataFrame) -> None:
        self.class_names = list(map(str, spots["label"].cat.categories)) if "label" in spots else []
        self.labels = spots["label"].cat.codes.to_numpy(int) if self.class_names else np.full(len(spots), -1)
        positions = spots[["x", "y"]].to_numpy(float, copy=True)
        self._section_frames = []  # each section's origin and side length in its own unit, and its offset on the map
        sections = spots["section"].cat.codes.to_numpy(int)
        column_count = int(np.ceil(np.sqrt(sections.max() + 1)))
        boxes = {}
        for indices in iter_group_indices(sections):
            origin = positions[indices].min(axis=0)
            side_length = np.ptp(positions[indices], axis=0).max() or 1
            row, column = divmod(sections[indices[0]], column_count)
            offset = SECTION_PITCH * np.array([column, row]) + MARGIN
            positions[indices] = (positions[indices] - origin) / side_length + offset
            self._section_frames.append((origin, side_length, offset))
            boxes[str(spots["section"].iloc[indices[0]])] = np.r_[offset, positions[indices, 0].max()]
        extent = positions.max(axis=0) + MARGIN
        side_pixels = np.clip(max(4 * np.sqrt(len(spots)), 330 * column_count), MIN_MAP_PIXELS, MAX_MAP_PIXELS)
        self._scale = side_pixels / extent.max()
        self.positions = positions * self._scale
        self.size: tuple[int, int] = tuple(np.ceil(extent * self._scale).astype(int).tolist())
        self.section_boxes = {name: box * self._scale for name, box in boxes.items()}

    @cached_property
    def spot_spacing(self) -> float:
        """The typical distance between neighbouring spots in the frame."""
        tree, _ = self._distinct_points
        query_points = tree.data[subsample_indices(tree.n, QUADRATIC_METRIC_MAX_SPOTS)]
        return float(np.median(tree.query(query_points, [min(5, tree.n)])[0]))

    def build_class_legend(self) -> dict[str, str]:
        """Return the colour of each annotated class, and of unlabelled spots if there are any."""
        legend = build_legend(self.class_names)
        if self.class_names and self.labels.min() < 0:
            legend[UNLABELLED_NAME] = UNLABELLED_COLOUR
        return legend

    def draw_domains(self, domains: np.ndarray) -> np.ndarray:
        """Draw `domains`, (spots,), in the colours of their matched classes."""
        return self.draw_categories(match_domain_colours(domains, self.labels, len(self.class_names))[domains])

    def draw_categories(self, colour_indices: np.ndarray, faded_mask: np.ndarray | None = None) -> np.ndarray:
        """Draw a categorical value.

        Args:
            colour_indices: Palette indices, (spots,). −1 is grey.
            faded_mask: The spots to draw pale, (spots,).
        """
        colours = to_rgba_array(get_palette(colour_indices.max() + 1))[colour_indices, :3]
        if faded_mask is not None:
            colours = np.where(faded_mask[:, None], 1 - FADED_OPACITY * (1 - colours), colours)
        return self._rasterise_colours(colours)

    def draw_values(self, values: np.ndarray, low: float, high: float, format_spec: str = "z.3g") -> np.ndarray:
        """Draw continuous `values`, (spots,), above a colour bar from `low` to `high`, which `format_spec` formats."""
        pixels = self._rasterise_colours(
            colormaps[CONTINUOUS_COLOUR_MAP]((values - low) / ((high - low) or 1.0))[:, :3]
        )
        return append_colour_bar(pixels, CONTINUOUS_COLOUR_MAP, format(low, format_spec), format(high, format_spec))

    def align_histology(self, images: Sequence[Image]) -> np.ndarray:
        """Join `images`, one for each section, into an image of the frame. Their resolution is kept, up to a limit."""
        frames = list(zip(images, self._section_frames, strict=True))
        source_scale = max(image.scale * side_length for image, (_, side_length, _) in frames)
        zoom = np.clip(source_scale / self._scale, 1, MAX_HISTOLOGY_PIXELS / max(self.size))
        scale = zoom * self._scale
        canvas = PIL.Image.new("RGB", (round(zoom * self.size[0]), round(zoom * self.size[1])), "white")
        size = round((1 + 2 * MARGIN) * scale)
        oversampling = 2 if source_scale > 1.01 * scale else 1
        for image, (origin, side_length, offset) in frames:
            box = (np.r_[origin - MARGIN * side_length, origin + (1 + MARGIN) * side_length] * image.scale).tolist()
            oversampled = PIL.Image.fromarray(image.pixels).transform(
                (oversampling * size, oversampling * size),
                PIL.Image.Transform.EXTENT,
                box,
                PIL.Image.Resampling.BILINEAR,
                fillcolor="white",
            )
            left, top = np.rint((offset - MARGIN) * scale).astype(int).tolist()
            canvas.paste(oversampled.reduce(oversampling), (left, top))
        return np.asarray(canvas)

    def draw_histology(self, aligned_pixels: np.ndarray) -> np.ndarray:
        """Draw a result of `align_histology` as a map."""
        return self._insert_section_names(np.asarray(PIL.Image.fromarray(aligned_pixels).resize(self.size)))

    @cached_property
    def _distinct_points(self) -> tuple[KDTree, np.ndarray]:
        """The tree of the distinct positions, and the first spot at each."""
        points, first_indices = np.unique(self.positions @ [1, 1j], return_index=True)
        return KDTree(np.c_[points.real, points.imag]), first_indices

    @cached_property
    def _spot_index_by_pixel(self) -> np.ndarray:
        """Shape (height, width). A background pixel has the number of spots."""
        tree, first_indices = self._distinct_points
        pixel_centres = np.stack(np.meshgrid(*map(np.arange, self.size)), axis=-1) + 0.5
        _, point_indices = tree.query(pixel_centres, distance_upper_bound=max(0.72 * self.spot_spacing, 1))
        return np.r_[first_indices, len(self.positions)][point_indices]

    @cached_property
    def _name_lines(self) -> dict[int, np.ndarray]:
        """The names of each row of sections as pixels, by the row of the frame before which they are inserted."""
        if len(self.section_boxes) == 1:
            return {}
        texts_by_row: dict[int, list[tuple[str, float, float]]] = {}
        for name, (left, top, right) in self.section_boxes.items():
            row = round(top - MARGIN * self._scale)
            texts_by_row.setdefault(row, []).append((name, (left + right) / 2, self._scale))
        font_size = round(np.clip(0.14 * self._scale, 9, 0.04 * max(self.size)))
        return {row: draw_text_line(self.size[0], font_size, texts) for row, texts in texts_by_row.items()}

    def _insert_section_names(self, pixels: np.ndarray) -> np.ndarray:
        first_band, *bands = np.split(pixels, list(self._name_lines))
        pairs = zip(self._name_lines.values(), bands, strict=True)
        return np.vstack([first_band, *(part for pair in pairs for part in pair)])

    def _rasterise_colours(self, spot_colours: np.ndarray) -> np.ndarray:
        colours = np.rint(255 * np.vstack([spot_colours, [1, 1, 1]])).astype(np.uint8)  # the background is white
        return self._insert_section_names(colours.take(self._spot_index_by_pixel, axis=0))
