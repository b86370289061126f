"""A held-out clip stays held out when its dataset is prepared again."""

import shutil

import pytest

import lipread_core as lr
from conftest import ROOT
from helpers import make_noise_frames, write_video

pytestmark = pytest.mark.usefixtures("empty_home")


def write_takes(root, speakers, words, take_indices):
    for speaker in speakers:
        for word in words:
            for index in take_indices:
                seed = list(f"{speaker}/{word}/{index}".encode())
                write_video(root / speaker / word / f"{index}.mp4", make_noise_frames(seed, 6))
    return root


def prepare_splits(root, **options):
    dataset = lr.prepare("folder", root, name="takes", cropped=True, overwrite=True, **options)
    return dict(dataset.clips[["id", "split"]].to_numpy())


def test_added_takes_move_no_other_clip(tmp_path):
    previous = {}
    for take_count in 3, 4, 7, 10:
        write_takes(tmp_path / "takes", [""], ["yes", "no"], range(take_count))
        splits = prepare_splits(tmp_path / "takes")
        assert previous.items() <= splits.items()
        previous = splits
    assert sorted(splits.values()).count("test") == 4


def test_added_speakers_move_no_clip_and_new_takes_follow_their_speaker(tmp_path):
    speakers = ["bo", "cy", "di", "ed"]
    before = prepare_splits(write_takes(tmp_path / "takes", speakers, ["yes", "no"], [0]))
    after = prepare_splits(
        write_takes(tmp_path / "takes", ["al", *speakers], ["yes", "no"], [0, 1])
    )
    assert before.items() <= after.items()
    assert len({(name.split("/")[0], split) for name, split in after.items()}) == 5


def test_clip_keeps_its_split_when_removed_renamed_or_moved(tmp_path):
    root = write_takes(tmp_path / "takes", [""], ["yes", "no"], range(4))
    before = prepare_splits(root)
    test_name = next(name for name, split in before.items() if split == "test")
    (root / f"{test_name}.mp4").rename(tmp_path / "removed.mp4")
    assert prepare_splits(root).items() <= before.items()
    new_name = f"{test_name.split('/')[0]}/renamed"
    (tmp_path / "removed.mp4").rename(root / f"{new_name}.mp4")
    before[new_name] = before.pop(test_name)
    assert prepare_splits(root.rename(tmp_path / "moved")) == before


def test_explicit_splits_overrule_history_and_then_persist(tmp_path):
    root = write_takes(tmp_path / "takes", ["ann", "bo", "cy", "di", "ed"], ["yes", "no"], [0])
    prepare_splits(root, val="ann", test="bo")
    explicit_splits = prepare_splits(root, val="cy", test="di")
    assert [explicit_splits[f"{name}/no/0"] for name in ("ann", "cy", "di")] == [
        "train",
        "val",
        "test",
    ]
    assert prepare_splits(root) == explicit_splits


def test_format_1_dataset_keeps_its_splits(tmp_path, empty_home):
    fixture_directory = ROOT / "tests/fixtures/format-1/datasets/stored"
    before = lr.load_dataset(shutil.copytree(fixture_directory, empty_home / "datasets/takes"))
    expected = dict(before.clips[["id", "split"]].to_numpy())
    for index, name in enumerate(["a/new", *expected]):
        write_video(tmp_path / f"takes/{name}.mp4", make_noise_frames(index))
        (tmp_path / f"takes/{name}.align").write_text("5000 15000 yes", encoding="utf-8")
    assert expected.items() <= prepare_splits(tmp_path / "takes").items()


def test_speaker_names_ignore_letter_case(tmp_path):
    lines = ["path,word,speaker"]
    for index, speaker in enumerate(["Ana", "ana", "ANA", "bo", "Bo", "cy", "di"]):
        write_video(tmp_path / f"takes/{index}.mp4", make_noise_frames(index, 6))
        lines.append(f"{index}.mp4,{'yes' if index % 2 else 'no'},{speaker}")
    (tmp_path / "takes/list.csv").write_text("\n".join(lines), encoding="utf-8")
    splits = prepare_splits(tmp_path / "takes", test="ana")
    test_ids = [clip_id for clip_id, split in splits.items() if split == "test"]
    assert test_ids == ["0.mp4", "1.mp4", "2.mp4"]
    assert lr.load_dataset("takes").clips["speaker"].nunique() == 4


@pytest.mark.parametrize("speakers", [["ann", "bo"], ["ann", "bo", "cy"]])
def test_every_speaker_is_in_each_held_out_split(tmp_path, speakers):
    splits = prepare_splits(write_takes(tmp_path / "takes", speakers, "abc", range(3)))
    assert len({(name.split("/")[0], split) for name, split in splits.items()}) == 3 * len(speakers)


def test_symlinked_directories_are_read_once(tmp_path):
    root = write_takes(tmp_path / "takes", [""], ["yes", "no"], range(3))
    (root / "yes/link").symlink_to(root / "no")
    (root / "no/link").symlink_to(root / "yes")
    write_takes(tmp_path / "elsewhere", [""], ["maybe"], range(3))
    (root / "maybe").symlink_to(tmp_path / "elsewhere/maybe")
    expected = {f"{word}/{index}" for word in ("yes", "no", "maybe") for index in range(3)}
    assert prepare_splits(root).keys() == expected
