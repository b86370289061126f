"""Write CSV files that are safe to open in a spreadsheet, and read them back unchanged."""

from pathlib import Path

import pandas as pd

from lipread_core.utils.storage import report_corruption, write_bytes

# A spreadsheet evaluates a cell with this prefix as a formula, unless an apostrophe precedes it.
FORMULA_PATTERN = r"('*[=+\-@\t\r])"
ESCAPED_FORMULA_PATTERN = f"^'{FORMULA_PATTERN}"


def format_csv(table: pd.DataFrame) -> str:
    """Format a table as CSV, escaping text that a spreadsheet would evaluate.

    Args:
        table: The table. Its index is omitted.

    Returns:
        The CSV text, with a header line.
    """
    table = table.copy()
    table.columns = _escape_formulas(table.columns)
    for name, column in table.items():
        if not pd.api.types.is_numeric_dtype(column):
            table[name] = _escape_formulas(column)
    return table.to_csv(index=False, lineterminator="\n")


def _escape_formulas(values: pd.Series | pd.Index) -> pd.Series | pd.Index:
    return values.astype(str).str.replace(f"^{FORMULA_PATTERN}", r"'\1", regex=True)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a table atomically as UTF-8 CSV.

    Args:
        path: The output file.
        table: The table, which is formatted by `format_csv`.
    """
    write_bytes(path, format_csv(table).encode())


def read_table(path: Path, remedy: str = "remove its directory") -> pd.DataFrame:
    """Read a file that `write_table` wrote.

    Args:
        path: The CSV file.
        remedy: The advice in the error message for a damaged file.

    Returns:
        The table with every cell as a string, so that 'NA' and '007' are preserved.

    Raises:
        LipreadError: If the file cannot be parsed.
    """
    with report_corruption(path, remedy):
        table = pd.read_csv(path, dtype=str, na_filter=False, encoding="utf-8")
    table.columns = table.columns.str.replace(ESCAPED_FORMULA_PATTERN, r"\1", regex=True)
    for name, column in table.items():
        if column.str.startswith("'").any():
            table[name] = column.str.replace(ESCAPED_FORMULA_PATTERN, r"\1", regex=True)
    return table
