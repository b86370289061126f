"""Fine-tuning on a few takes of each word."""

import pandas as pd
import pytest

import lipread_core as lr
from helpers import make_noise_frames, write_mouth_corpus, write_video
from lipread_core.training.takes import TakeCollection
from lipread_core.utils.csv_io import write_table
from lipread_core.utils.errors import LipreadError

pytestmark = pytest.mark.usefixtures("empty_home")


def test_take_collection_refuses_name_of_unrelated_dataset_or_run(tmp_path):
    takes = pd.DataFrame({"path": list("abcdef"), "text": list("xxxyyy")})
    write_table(TakeCollection("greetings").table_path, takes)
    collection = TakeCollection("greetings")
    lr.prepare("folder", write_mouth_corpus(tmp_path / "greetings"), cropped=True)
    with pytest.raises(LipreadError, match=r"choose another `?name"):
        collection.start_training("grid-words")
    with pytest.raises(LipreadError, match=r"choose another `?name"):
        TakeCollection("grid-words")


def test_teach_reports_missing_takes_and_can_be_repeated(tmp_path):
    root = tmp_path / "takes"
    for index in range(5):
        write_video(root / f"{'ab'[index % 2]}/{index}.mp4", make_noise_frames(index))
    with pytest.raises(LipreadError, match="add some of b"):
        lr.teach(root, cropped=True)
    (root / "b/5.mp4").touch()
    with pytest.raises(LipreadError, match=r"add some of b\. Dropped b/5: .* empty"):
        lr.teach(root, cropped=True)
    write_video(root / "b/5.mp4", make_noise_frames(5))
    run = lr.teach(root, cropped=True, settings={"epochs": 1})
    assert run.words == ["a", "b"]
    assert run.metadata.init == "grid-words"
    assert run.evaluate().scores["clips"] == 2
