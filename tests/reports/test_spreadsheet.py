import numpy as np
import pandas as pd

from tissuebench.reports.spreadsheet import format_csv


def test_csv_escapes_formulas_but_not_numbers():
    table = pd.DataFrame({"sample": ["=1+1", "-0.09", "@a"], "=ari": [-0.5, np.nan, 1]})
    assert format_csv(table) == "sample,'=ari\n'=1+1,-0.5\n-0.09,\n'@a,1.0\n"
