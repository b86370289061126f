"""A file uploader that labels each file with the word that was typed when it was selected.

The browser assigns the label: the server learns of a file only when its upload has finished, and
by then the user may have typed another word.
"""

from pathlib import Path
from urllib.parse import unquote

import streamlit as st

from views.recorder import Take

SEPARATOR = " · "  # Separates the word from the original file name.


def upload_takes(key: str, word_selector: str) -> list[Take]:
    """Show the uploader.

    Args:
        key: The widget's key. It must be constant: a new key cancels the uploads in progress.
        word_selector: The CSS selector of the text input that holds the word.

    Returns:
        Every file in the uploader, in every rerun. An unlabelled file has an empty `word`.
    """
    script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    labeller = st.components.v2.component("take_uploader", js=script)
    selectors = {"wordSelector": word_selector, "uploaderSelector": f".st-key-{key}"}
    labeller(key=f"labeller-{key}", data=selectors | {"separator": SEPARATOR})
    takes = []
    for file in st.file_uploader("Or upload takes", accept_multiple_files=True, key=key):
        word, separator, filename = file.name.partition(SEPARATOR)
        if not separator:
            word, filename = "", file.name
        takes.append(Take(file.file_id, unquote(word), filename, file.getvalue()))
    return takes
