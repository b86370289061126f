"""Word diffs, and the escaping of labels in exported tables."""

import io

import pandas as pd

from lipread_core.evaluation import formatting
from lipread_core.utils.csv_io import format_csv


def test_word_diff_marks_substitutions_and_deletions():
    expected = r"lay ~~s~~ **f\_** now **soon**"
    assert formatting.format_word_diff("lay f_ now soon", "lay s now") == expected


def test_labels_are_escaped_in_csv_markdown_and_latex():
    table = pd.DataFrame({"word": ["=1+1", "a|b_$x$ & <i>"], "score": [-1.5, 2]})
    assert pd.read_csv(io.StringIO(format_csv(table))).to_numpy().tolist()[0] == ["'=1+1", -1.5]
    assert r"a\|b\_\$x\$ & \<i\>" in formatting.format_markdown_table(table)
    assert r"a|b\_\$x\$ \& <i> & 2.0" in formatting.format_latex_table(table, "")
