import pytest

import lipread_core as lr
from lipread_core.utils.errors import LipreadError


@pytest.mark.parametrize("function", [lr.download, lr.prepare])
def test_gated_corpus_raises_with_access_instructions(function):
    with pytest.raises(LipreadError, match=r"apply at https://.*lipread_mp4"):
        function("lrw")
