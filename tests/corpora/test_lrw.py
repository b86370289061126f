from corpus_fixtures import LRW_TEXT, read_clips, read_drop_codes, write_files

import lipread_core as lr
from helpers import make_noise_frames, write_video
from lipread_core.data.manifest import DropCode


def test_read_lrw_distinguishes_splits_and_centres_word(tmp_path):
    for split in "train", "val", "test":
        stem = f"lipread_mp4/ABOUT/{split}/ABOUT_00001"
        write_files(tmp_path, {f"{stem}.mp4": "", f"{stem}.txt": LRW_TEXT})
    write_files(tmp_path, {"lipread_mp4/ABOUT/val/ABOUT_00002.mp4": ""})
    clips = read_clips("lrw", tmp_path).values()
    assert {(clip.split, clip.text, clip.word_times) for clip in clips} == {
        (split, "about", "0.380-0.780") for split in ("train", "val", "test")
    }
    assert read_drop_codes("lrw", tmp_path) == {"ABOUT/val/ABOUT_00002": DropCode.BAD_TRANSCRIPT}


def test_prepare_lrw_extracts_only_clips_within_limit(tmp_path, empty_home):
    for number, split in enumerate(["train"] * 6 + ["val", "test"]):
        video = write_video(
            tmp_path / f"lrw/ABOUT/{split}/ABOUT_{number}.mp4", make_noise_frames(number, 29)
        )
        video.with_suffix(".txt").write_text(LRW_TEXT, encoding="utf-8")
    dataset = lr.prepare("lrw", tmp_path / "lrw", limit=4, cropped=True)
    assert len(list(dataset.path.glob("tracks/*/*"))) == len(dataset.clips) == 4
