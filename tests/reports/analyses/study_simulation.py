"""Simulated studies, and the error rates of `compare_conditions` on them.

`python tests/reports/analyses/study_simulation.py` prints the table in docs/comparing-conditions.md.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from tissuebench.datasets.tissue import Tissue
from tissuebench.reports.analyses.design import build_section_table
from tissuebench.reports.analyses.differential import MAX_FDR, compare_conditions

DONOR_STD = 0.25  # the median over the genes, of the natural logarithm
SLIDE_STD = 0.1
PROGRAMME_STD = 0.15  # of a gene's loading


@dataclass(frozen=True)
class Study:
    """`donors` per condition with one slide each. The first `changed` genes of domain 0 rise or fall by `fold`.

    Each of the `programmes` varies between the donors, and changes all genes together.
    """

    donors: int
    changed: int = 0
    fold: float = 4
    paired: bool = False
    programmes: int = 0
    values: str = "counts"
    genes: int = 250
    domains: int = 2
    seed: int = 0

    def simulate(self):
        """Return the arguments of `compare_conditions`. Depths and domain sizes differ between the slides."""
        rng = np.random.default_rng(self.seed)
        profiles = rng.normal(-0.5, 1.3, self.genes) + rng.normal(0, 0.3, (self.domains, self.genes))
        donor_stds = DONOR_STD * rng.lognormal(0, 0.5, self.genes)
        donor_effects = rng.normal(0, donor_stds, (2 * self.donors, self.genes))
        activities = rng.normal(size=(2 * self.donors, self.programmes))
        donor_effects += activities @ rng.normal(0, PROGRAMME_STD, (self.programmes, self.genes))
        records = []
        blocks = []
        domains = []
        for slide in range(2 * self.donors):
            is_treated = slide >= self.donors
            donor = slide % self.donors if self.paired else slide
            condition = "treated" if is_treated else "control"
            records.append({"name": f"s{slide}", "source": f"s{slide}", "donor": f"d{donor}", "condition": condition})
            log_means = profiles + donor_effects[donor] + rng.normal(0, SLIDE_STD, self.genes) + rng.normal(0, 0.4)
            log_means[0, : self.changed] += is_treated * np.log(self.fold) * (-1) ** np.arange(self.changed)
            domains.append(np.repeat(np.arange(self.domains), rng.integers(30, 150, self.domains)))
            means = np.exp(log_means)[domains[-1]]
            blocks.append(rng.poisson(means * rng.gamma(4, 1 / 4, means.shape)))
        x = np.vstack(blocks).astype(np.float32)
        if self.values != "counts":
            x *= 1000 / x.sum(axis=1, keepdims=True)
        if self.values in ("log", "scaled"):
            x = np.log1p(x)
        if self.values == "scaled":
            x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-9)
        sections = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
        tissue = Tissue(csr_array(x), self.values, np.arange(self.genes).astype(str), np.zeros((len(x), 2)), sections)
        return tissue, np.concatenate(domains), build_section_table(records), "control"

    def compare(self):
        """Return the table "differences", with the columns `is_changed` and `is_found`."""
        table = compare_conditions(*self.simulate())["differences"]
        is_changed = (table["domain"] == 0) & (table["gene"].astype(int) < self.changed)
        return table.assign(is_changed=is_changed, is_found=table["fdr"] < MAX_FDR)


def measure_rates(study, study_count):
    """Simulate `study_count` studies without a change, and a tenth as many for each fold change in 20% of the genes."""
    null_tables = [replace(study, seed=seed).compare() for seed in range(study_count)]
    p_values = pd.concat(null_tables)["p"]
    rates = {
        "p < 0.05": (p_values < 0.05).mean(),
        "p < 0.001": (p_values < 0.001).mean(),
        "any discovery": np.mean([table["is_found"].any() for table in null_tables]),
    }
    for fold in (2, 4):
        changed_study = replace(study, changed=study.genes // 5, fold=fold)
        table = pd.concat(replace(changed_study, seed=1000 + seed).compare() for seed in range(study_count // 10))
        rates[f"power at {fold}"] = table["is_found"][table["is_changed"]].mean()
    return rates


if __name__ == "__main__":
    designs = [Study(2), Study(3), Study(6), Study(3, paired=True), Study(3, values="log"), Study(3, values="scaled")]
    for design in [*designs, Study(2, programmes=3), Study(3, programmes=3)]:
        print(design, {name: f"{rate:.2%}" for name, rate in measure_rates(design, 200).items()}, flush=True)
