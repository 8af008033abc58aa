import numpy as np

from tissuebench.reports.figures.k_charts import draw_split_tree
from tissuebench.reports.statistics.k_choice import count_transitions


def test_tree_draws_each_domain_below_its_parent():
    transitions = count_transitions({2: np.array([0, 0, 1, 1]), 3: np.array([1, 2, 0, 0])})
    texts = draw_split_tree(transitions, recommended_k=3).axes[0].texts
    actual = [text.get_text() for text in sorted(texts, key=lambda text: text.get_position()[::-1])]
    assert actual == ["0", "1", "1", "2", "0"]
