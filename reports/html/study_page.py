"""The study page: the analysed domains by section and condition, their borders and their cell types."""

from collections.abc import Iterator, Sequence

import pandas as pd

from tissuebench.datasets.notes import format_names
from tissuebench.reports.analyses.composition import compute_condition_fractions
from tissuebench.reports.analyses.design import build_section_table, list_conditions
from tissuebench.reports.domain_names import format_domain_name
from tissuebench.reports.figures.domain_charts import plot_composition
from tissuebench.reports.figures.grids import plot_heat_map
from tissuebench.reports.figures.maps import build_legend
from tissuebench.reports.figures.study_charts import plot_condition_fractions
from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.components import PageSection
from tissuebench.reports.html.difference_sections import iter_difference_sections
from tissuebench.reports.html.page_writer import PageWriter
from tissuebench.reports.inputs import RunData
from tissuebench.reports.study_inputs import StudyData
from tissuebench.reports.table_formats import format_intervals, format_numbers

STUDY_PAGE = "study.html"
LISTED_PART_COUNT = 4  # of a domain's neighbours or cell types
SEPARATE_FIT_OMISSION = (
    "the comparison of the conditions. Each sample was fitted separately, so a domain's number means something else in "
    "each. Repeat the 'tissuebench run' command with --joint."
)


def write_study_page(run: RunData, studies: Sequence[StudyData], assets: AssetWriter, pages: PageWriter) -> list[str]:
    """Write `STUDY_PAGE` with its tables and figures, and return a message for each thing that it leaves out."""
    omissions = [omission for study in studies for omission in study.omissions]
    if _has_uncompared_conditions(run):
        omissions.insert(0, SEPARATE_FIT_OMISSION)
    sections = [section for study in studies for section in _StudySections(run, study, assets).iter_sections()]
    description = "The sizes, borders and cell types of the analysed domains, and how they differ between conditions."
    pages.write_page(
        "page.html",
        STUDY_PAGE,
        title="Study",
        description=description if studies else "No result was analysed. 'tissuebench report --method' selects one.",
        sections=sections,
        omissions=omissions,
    )
    return [f"Left out of the study page: {omission}" for omission in omissions]


def _has_uncompared_conditions(run: RunData) -> bool:
    """Whether the run has several conditions, and no joint fit contains more than one."""
    conditions = [list_conditions(sample.get("sections", [])) for sample in run.manifest["samples"].values()]
    all_conditions = {sample["condition"] for sample in run.manifest["samples"].values()}.union(*conditions) - {""}
    return len(all_conditions) > 1 and max(map(len, conditions)) < 2


class _StudySections:
    """Builds the sections about one analysed result."""

    def __init__(self, run: RunData, study: StudyData, assets: AssetWriter) -> None:
        self._study = study
        self._assets = assets
        self._row = run.results.set_index("result_id").loc[study.result_id]
        self._sample_name = self._row["sample"]
        self._record = run.manifest["samples"][self._sample_name]
        self._names = [format_domain_name(domain, study.names) for domain in range(len(study.colour_indices))]
        records = self._record.get("sections") or [
            {"name": name, "source": name, "donor": "", "condition": ""}
            for name in run.samples[self._sample_name].section_names
        ]
        self._sections = build_section_table(records)
        self._is_joint = len(records) > 1
        self._has_conditions = len(list_conditions(records)) > 1

    def iter_sections(self) -> Iterator[PageSection]:
        tables = self._study.tables
        sizes = self._sections.merge(tables["sizes"], on="section").drop(columns=["is_assumed", "unit"])
        yield PageSection(
            title=f"{self._sample_name}: the domains of {self._row['entry']}",
            heading_level=2,
            conclusion=self._describe_design() if self._has_conditions else "",
            note=f"K = {self._row['k_found']}, seed {self._row['seed']}. The sample's page has the maps and markers.",
        )
        yield self._build_size_section(sizes)
        if self._has_conditions:
            yield self._build_condition_section(compute_condition_fractions(sizes))
        if "comparisons" in tables:
            values = self._record["values"]
            yield from iter_difference_sections(tables, self._names, self._sample_name, values, self._assets)
        yield self._build_border_section(tables["contacts"])
        if "cell_types" in tables:
            yield self._build_cell_type_section(tables["cell_types"])

    def _describe_design(self) -> str:
        sections = self._sections[self._sections["condition"] != ""]
        counts = sections.groupby("condition", sort=False).agg(donors=("donor", "nunique"), sections=("donor", "size"))
        sentences = [
            f"{condition}: {_format_count(donor_count, 'donor')}, {_format_count(section_count, 'section')}."
            for condition, donor_count, section_count in counts.itertuples()
        ]
        if sections["is_assumed"].any():
            sentences.append(
                f"No donor is given for {format_names(sections['section'][sections['is_assumed']])}, so each file is "
                "assumed to come from a different donor. If some share one, the p-values are too small: add a column "
                "'donor' to the sample sheet."
            )
        if unassigned := list(self._sections["section"][self._sections["condition"] == ""]):
            sentences.append(f"No condition is given for {format_names(unassigned)}, which no comparison includes.")
        return " ".join(sentences)

    def _build_size_section(self, sizes: pd.DataFrame) -> PageSection:
        sizes = sizes.assign(fraction=sizes["spots"] / sizes.groupby("section")["spots"].transform("sum"))
        fractions = sizes.pivot_table("fraction", "section", "domain", sort=False).set_axis(self._names, axis=1)
        design = self._sections[["section", "donor", "condition"] if self._has_conditions else ["section"]]
        percentages = fractions.reset_index(drop=True).apply(format_numbers, args=(".1%",))
        percentages = percentages.rename(columns=lambda name: f"Domain {name}" if name.isdecimal() else name)
        cells = pd.concat([design.rename(columns=str.capitalize), percentages], axis=1)
        values = self._name_domains(sizes if self._has_conditions else sizes.drop(columns="donor"))
        table = self._assets.write_table(f"fractions {self._sample_name}", cells, values)
        section = PageSection(title="Fractions by section", tables=[table])
        if self._is_joint:
            section.legend = build_legend(self._names, self._study.colour_indices)
            if self._has_conditions:
                fractions.index = [f"{name} · {text}".removesuffix(" · ") for name, _, text in design.to_numpy()]
            figure = plot_composition(fractions, section.legend)
            caption = "The fraction of each section's spots in each domain."
            section.charts = [self._assets.write_chart(f"fractions {self._sample_name}", figure, caption)]
        return section

    def _build_condition_section(self, fractions: pd.DataFrame) -> PageSection:
        summary = fractions.groupby(["condition", "domain"], sort=False)["fraction"].agg(["size", "mean", "min", "max"])
        columns = [pd.Series(self._names, name="Domain")]
        for condition in fractions["condition"].unique():
            rows = summary.loc[condition]
            columns.append(format_numbers(rows["mean"], ".1%").rename(f"{condition}, mean"))
            if rows["size"].max() > 1:
                columns.append(format_intervals(rows["min"], rows["max"], ".1%").rename(f"{condition}, range"))
        name = f"fractions by condition {self._sample_name}"
        values = self._name_domains(summary.rename(columns={"size": "donors"}).reset_index())
        figure = plot_condition_fractions(fractions, self._names)
        return PageSection(
            title="Fractions by condition",
            note="Each donor has the same weight. A fraction depends on where the tissue was cut, and is not tested.",
            charts=[self._assets.write_chart(name, figure, "A point is a donor, and a bar is the mean.")],
            tables=[self._assets.write_table(name, pd.concat(columns, axis=1), values)],
        )

    def _build_border_section(self, contacts: pd.DataFrame) -> PageSection:
        contacts = contacts.assign(neighbour=[self._names[domain] for domain in contacts["neighbour"]])
        note = (
            "The fraction of a domain's border that it shares with each other domain. A border is counted in pairs of "
            "adjacent spots, within sections and not across gaps in the tissue."
        )
        section = self._build_part_section("Borders", contacts, "neighbour", "Borders on", note)
        if self._is_joint:
            self._add_heat_map(section, contacts, "neighbour", "Each row's border, by neighbour.")
        return section

    def _build_cell_type_section(self, counts: pd.DataFrame) -> PageSection:
        counts = counts.assign(fraction=counts["spots"] / counts.groupby("domain")["spots"].transform("sum"))
        counts = counts.sort_values("domain", kind="stable")[["domain", "cell_type", "spots", "fraction"]]
        note = "The fraction of each cell type among a domain's cells that have one."
        section = self._build_part_section("Cell types", counts, "cell_type", "Most frequent", note)
        self._add_heat_map(section, counts, "cell_type", "Each row's cells, by type.")
        return section

    def _build_part_section(self, title: str, parts: pd.DataFrame, column: str, heading: str, note: str) -> PageSection:
        """List the values of `column` that have the largest `fraction` in each domain."""
        largest = parts[parts["fraction"] > 0].sort_values("fraction", ascending=False, kind="stable")
        largest = largest.groupby("domain").head(LISTED_PART_COUNT)
        texts = largest[column].astype(object) + " (" + format_numbers(largest["fraction"], ".0%") + ")"
        lists = texts.groupby(largest["domain"]).agg(", ".join).reindex(range(len(self._names)), fill_value="none")
        cells = pd.DataFrame({"Domain": self._names, heading: lists})
        table = self._assets.write_table(f"{title.lower()} {self._sample_name}", cells, self._name_domains(parts))
        return PageSection(title=title, note=note, tables=[table])

    def _add_heat_map(self, section: PageSection, parts: pd.DataFrame, column: str, caption: str) -> None:
        order = self._names if column == "neighbour" else parts[column].unique()
        fractions = parts.pivot(index="domain", columns=column, values="fraction")[order].set_axis(self._names)
        figure = plot_heat_map(fractions, "Fraction", vmin=0, vmax=1)
        section.charts = [self._assets.write_chart(f"{section.title.lower()} {self._sample_name}", figure, caption)]

    def _name_domains(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(domain=[self._names[domain] for domain in table["domain"]])


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
