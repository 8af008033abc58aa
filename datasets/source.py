"""The schema of an entry of a suite's `data`: where a sample comes from, and how to read it."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from tissuebench.datasets.catalog import entries

LabelKind = Literal["domains", "cell types"]
# A requested number of domains, or a rule: "auto" chooses one K per sample, and "calinski-harabasz" one per embedding.
K = int | Literal["auto", "calinski-harabasz"]
K_RULES: tuple[K, ...] = ("auto", "calinski-harabasz")
K_RANGE_PATTERN = re.compile(r"(\d{1,9})\s*[-–]\s*(\d{1,9})")
MAX_K_RANGE_LENGTH = 100
NONE = "none"  # the value that disables `labels`, `sections` or `image`


def parse_list(value: Any) -> Any:
    """Convert a scalar, or comma-separated text such as `a,b`, to a list. Return a list or tuple unchanged."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


def parse_named_lists(value: Any, syntax: str) -> Any:
    """Convert text such as `slice=a,b`, or a list of such texts, to a mapping. An error shows `syntax`."""
    if not isinstance(value, str | list):
        return value
    lists_by_name: dict[str, list[str]] = {}
    for assignment in [value] if isinstance(value, str) else value:
        name, separator, elements = str(assignment).partition("=")
        if not separator:
            raise ValueError(f"write it as {syntax}")
        lists_by_name.setdefault(name.strip(), []).extend(parse_list(elements))
    return lists_by_name


def _parse_selection(value: Any) -> Any:
    return parse_named_lists(value, "COLUMN=VALUE[,VALUE...]")


def _parse_k(value: Any) -> K:
    text = str(value).strip().lower().removesuffix(".0")
    for rule in K_RULES:
        if text == rule:
            return rule
    if not (text.isdecimal() and int(text) >= 2):
        raise ValueError("K is a whole number from 2, a range such as 2-12, 'auto' or 'calinski-harabasz'")
    return int(text)


def _parse_k_list(value: Any) -> list[K]:
    """Parse values of K and inclusive ranges, such as `2-5,8`."""
    k_values: list[K] = []
    for item in parse_list(value):
        if match := K_RANGE_PATTERN.fullmatch(str(item).strip()):
            k_range = range(int(match[1]), int(match[2]) + 1)
            if not 1 <= len(k_range) <= MAX_K_RANGE_LENGTH:
                raise ValueError(f"a range of K is ascending, and has at most {MAX_K_RANGE_LENGTH} values")
            k_values += map(_parse_k, k_range)
        else:
            k_values.append(_parse_k(item))
    if set(K_RULES) <= set(k_values):
        raise ValueError("give 'auto' or 'calinski-harabasz', not both")
    return k_values


def parse_fraction(value: Any) -> float | None:
    """Convert a value such as 0.2 or `20%` to a number in [0, 1), or raise `ValueError`. None is returned unchanged."""
    if value is None:
        return None
    text = str(value).strip()
    fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= fraction < 1:
        raise ValueError("write a fraction as 0.2 or as 20%")
    return fraction


StringList = Annotated[tuple[str, ...], BeforeValidator(parse_list)]
KList = Annotated[tuple[K, ...], BeforeValidator(_parse_k_list)]


def _normalise_role(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


class StrictModel(BaseModel):
    """The base of immutable settings that reject unknown keys, so that a misspelt key is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Simulation(StrictModel):
    """The parameters of `simulate_sample`."""

    spots: int = Field(2000, ge=50, le=2_000_000, description="the total over all sections")
    genes: int = Field(300, ge=10, le=40_000)
    layers: int = Field(5, ge=2, le=30)
    islands: int = Field(2, ge=0, le=30, description="tumour-like domains that cut through the layers")
    thin_layers: int = Field(0, ge=0, description="further layers, one spot thick, on the borders between the layers")
    cell_types: int = Field(0, ge=0, le=100, description="if set, domains differ only in their mixture of these types")
    sections: int = Field(1, ge=1, le=1000)
    depth: float = Field(2, gt=0, le=1000, description="mean count of a gene in a spot")
    signal: float = Field(0.6, ge=0, le=5, description="standard deviation of a marker's log fold change")
    batch_effect: float = Field(0.3, ge=0, le=5, description="standard deviation of a gene's log change by section")
    image: bool = True
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.spots * self.genes > 10**9:
            raise ValueError("spots × genes may be at most a billion")
        if self.spots < 50 * self.sections:
            raise ValueError("each section needs at least 50 spots")
        return self

    @model_validator(mode="after")
    def _check_domains(self) -> Self:
        if self.thin_layers >= self.layers:
            raise ValueError(f"thin_layers is {self.thin_layers}, and must be less than layers, which is {self.layers}")
        if self.cell_types == 1:
            raise ValueError("cell_types is 1, and a mixture needs at least 2")
        return self


class ReaderOptions(StrictModel):
    """How to read a sample. A suite sets defaults for all its data, and an entry of `data` overrides them."""

    labels: str | None = Field(None, description="COLUMN or FILE[:COLUMN]; 'none' ignores the annotation")
    sections: str | None = Field(None, description="the column that defines the sections; 'none' for one section")
    domains: KList = Field((), description="values or ranges of K, or a rule; default: the annotated domain count")
    values: Literal["counts", "normalised", "log", "scaled"] | None = Field(
        None, description="the kind of values in X; default: inferred from the values"
    )
    label_kind: LabelKind = Field("domains", description="samples labelled with cell types are ranked separately")
    image: str | None = Field(None, description="a file or a key of uns['spatial']; 'none' ignores the sample's image")
    image_scale: float | None = Field(None, gt=0, description="image pixels per coordinate unit")
    coordinates: StringList = Field((), max_length=3, description="a key of obsm, or the columns x, y and optionally z")
    bin_size: int | None = Field(None, ge=1, description="in DNBs for Stereo-seq (50), in µm for Visium HD (8)")
    select: Annotated[dict[str, StringList], BeforeValidator(_parse_selection)] = Field(
        {}, description="keep the spots that have one of these values in each of these columns"
    )
    drop_unplaced: bool = Field(False, description="drop spots that have no position, instead of raising an error")
    min_counts: int | None = Field(None, ge=0, description="the minimum total count of a spot")
    min_genes: int | None = Field(None, ge=0, description="the minimum number of genes detected in a spot")
    max_mito: Annotated[float | None, BeforeValidator(parse_fraction)] = Field(
        None, description="the maximum fraction of mitochondrial counts in a spot"
    )
    min_spots: int | None = Field(None, ge=0, description="the minimum number of remaining spots that detect a gene")
    values_from: str | None = Field(None, description="X, raw or a layer; default: the least processed matrix")
    id_column: str | None = Field(None, description="the heading or number of a table's identifier column")
    label_sample: str | None = Field(None, description="the name of this sample in the label file")
    label_sheet: str | None = Field(None, description="the sheet of a label workbook")
    label_scale: float | None = Field(None, gt=0, description="GeoJSON units per coordinate unit")
    file_prefix: str | None = Field(None, description="the prefix of one sample's files, in a directory of several")
    zarr_table: str | None = Field(None, description="the table of a SpatialData store")
    data_root: Path | None = Field(None, description="a directory of local copies that replace the catalog's files")


class Source(ReaderOptions):
    """An entry of a suite's `data`. Exactly one of `path`, `catalog` and `simulate` is set.

    Attributes:
        path: A file or a directory.
        catalog: `DATASET`, `DATASET/SAMPLE` or `DATASET/SECTION`.
        local_path: The path under `data_root` at which a catalog sample is looked for first. It may contain {sample}.
        simulate: The parameters of a simulated sample.
        name: Overrides `Sample.name`.
        dataset: Overrides `Sample.dataset`.
        platform: Overrides `Sample.platform`.
        donor: Overrides `Sample.donor`.
        condition: Overrides `Sample.condition`.
        role: Overrides `Sample.role`.
    """

    path: Path | None = None
    catalog: str | None = None
    local_path: str | None = None
    simulate: Simulation | None = None
    name: str | None = None
    dataset: str | None = None
    platform: str | None = None
    donor: str | None = None
    condition: str | None = None
    role: Annotated[Literal["tune", "test"] | None, BeforeValidator(_normalise_role)] = None

    @model_validator(mode="before")
    @classmethod
    def _resolve_path(cls, value: Any) -> Any:
        if isinstance(value, str | Path):
            value = {"path": value}
        return resolve_source_path(value, Path()) if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _check_single_origin(self) -> Self:
        if [self.path, self.catalog, self.simulate].count(None) != 2:
            raise ValueError("give one of 'path', 'catalog' and 'simulate'")
        if self.local_path and not self.catalog:
            raise ValueError("'local_path' applies only to a 'catalog' entry")
        return self

    def with_defaults(self, defaults: ReaderOptions) -> Self:
        """Return a copy whose unset reader options are taken from those that are explicitly set in `defaults`."""
        inherited_names = (defaults.model_fields_set & ReaderOptions.model_fields.keys()) - self.model_fields_set
        return self.model_copy(update={name: getattr(defaults, name) for name in inherited_names})


def resolve_source_path(entry: dict[str, Any], base_directory: Path) -> dict[str, Any]:
    """Resolve the `path` of an entry of `data`, if it is a string.

    Args:
        entry: Fields of `Source`.
        base_directory: The directory that a relative path starts from.

    Returns:
        The entry with `path` joined to the base directory. If `path` names a data set of the catalog, and nothing in
        the base directory has that name, `catalog` replaces it.
    """
    path = entry.get("path")
    if not isinstance(path, str):
        return entry
    other_fields = {key: value for key, value in entry.items() if key != "path"}
    first_component = path.partition("/")[0]
    has_file_suffix = Path(path).suffix[1:2].isalpha()
    is_local = has_file_suffix or os.path.lexists(base_directory / first_component)
    if not is_local and first_component in entries.load_catalog():
        return {"catalog": path} | other_fields
    return {"path": base_directory / Path(path).expanduser()} | other_fields
