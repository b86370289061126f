import pytest

from download_server import build_rar, build_tar, build_zip, list_files
from lipread_core.corpora.archives import unpack_archive
from lipread_core.utils import limits
from lipread_core.utils.errors import LipreadError


@pytest.mark.parametrize("build_archive", [build_tar, build_rar])
def test_unpack_archive_rejects_entry_outside_output_directory(tmp_path, build_archive):
    archive = tmp_path / "a.tar.gz"
    archive.write_bytes(build_archive({"../escaped": b"x"}))
    with pytest.raises(LipreadError, match="outside"):
        unpack_archive(archive, tmp_path / "a")
    assert list_files(tmp_path) == ["a.tar.gz"]


@pytest.mark.parametrize("build_archive", [build_zip, build_tar, build_rar])
def test_unpack_archive_rejects_oversized_archive_before_writing(
    tmp_path, monkeypatch, build_archive
):
    monkeypatch.setattr(limits, "MAX_ARCHIVE_BYTES", 1000)
    archive = tmp_path / "big"
    archive.write_bytes(build_archive({"zeros": bytes(2000)}))
    with pytest.raises(LipreadError, match="the limit"):
        unpack_archive(archive, tmp_path / "out")
    assert not list(tmp_path.rglob("zeros")) and not (tmp_path / "out").exists()
