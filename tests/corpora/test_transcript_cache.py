import shutil

import pytest

import lipread_core as lr
from lipread_core.corpora import asr
from lipread_core.corpora.transcript_cache import Transcriber
from lipread_core.data.manifest import Clip
from lipread_core.utils.errors import LipreadError


def test_prepare_warns_of_listed_word_absent_from_transcripts(
    shared_directory, tmp_path, empty_home, monkeypatch
):
    transcript = [("bin", 1.0, 1.2), ("blue", 1.2, 1.4)]
    monkeypatch.setattr(asr.SpeechRecognizer, "__init__", lambda *_: None)
    monkeypatch.setattr(
        asr.SpeechRecognizer, "transcribe_audio", lambda _, chunks: [transcript] * len(chunks)
    )
    (tmp_path / "talks").mkdir()
    shutil.copy(shared_directory / "corpora/grid/s1/bbaf2n.mp4", tmp_path / "talks")
    dataset = lr.prepare("folder", tmp_path / "talks", transcribe=True, words="bin,blue,unheard")
    assert dataset.vocabulary == ["bin", "blue"] and "not classes: unheard" in repr(dataset)


def test_transcriber_repr_used_as_cache_key_excludes_device():
    transcriber = Transcriber("whisper", "aligner", "en", ("bin",), device="cpu")
    expected = "Transcriber(whisper='whisper', aligner='aligner', language='en', hints=('bin',))"
    assert repr(transcriber) == expected


def test_transcriber_passes_device_to_recognizer(tmp_path, empty_home):
    clip = Clip("a", str(tmp_path / "a.mp4"))
    with pytest.raises(LipreadError, match="`device` is 'tpu'"):
        list(Transcriber(device="tpu").label_clips([clip]))
