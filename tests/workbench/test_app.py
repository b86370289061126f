"""The app's pages, in a browser and through Streamlit's `AppTest`."""

import logging
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import streamlit as st
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

import lipread_core as lr
from conftest import ROOT, TINY_SETTINGS
from helpers import get_listening_addresses, wait_until_idle, wait_until_playing, write_mouth_corpus
from lipread_core.checkpoints.lookup import SHIPPED_RUNS_DIRECTORY
from lipread_core.experiments.lookup import EXPERIMENTS
from lipread_core.utils.locks import acquire_write_lock

APP_PATH = ROOT / "workbench/app.py"
PAGES = ["Read", "Errors", "Saliency", "What if", "Compare", "Inside", "Runs"]


@pytest.fixture(autouse=True)
def add_views_to_path(monkeypatch):
    monkeypatch.syspath_prepend(APP_PATH.parent)


def open_app(**query):
    app = AppTest.from_file(APP_PATH, default_timeout=120)
    app.query_params.update(query)
    assert not app.run().exception
    return app


def test_first_page_plays_overlay_and_server_binds_loopback(open_page, server):
    page = open_page()
    assert wait_until_playing(page) == 768
    expect(page.get_by_text("A drawn face, not a real one")).to_be_visible()
    assert get_listening_addresses(server) == {"127.0.0.1"}


def test_overlay_plays_at_every_visit(open_page):
    for _ in range(3):
        page = open_page()
        wait_until_idle(page)
        assert wait_until_playing(page) == 768
        page.close()


def test_confusion_cell_links_to_saliency_and_survives_reload(open_page):
    table = lr.load_run("drawn-words").predictions.query("split == 'test' and truth != predicted")
    (reference, predicted), clips = max(
        table.groupby(["truth", "predicted"]), key=lambda cell: len(cell[1])
    )
    page = open_page()
    cell = page.locator(f'path[aria-label*="Read as: {predicted}; Said: {reference};"]')
    expect(cell).to_be_visible()
    wait_until_idle(page)
    wait_until_playing(page)  # The layout can shift until the video has loaded.
    cell.click(force=True)
    tiles = page.locator('[class*="st-key-tile-"]')
    expect(tiles.locator("button:visible")).to_have_count(len(clips))
    assert sorted(tiles.locator("button:visible").all_inner_texts()) == sorted(clips["clip"])
    wait_until_idle(page)
    assert wait_until_playing(page) == 192

    name = tiles.locator("button:visible").last.inner_text()
    tiles.last.locator("video").click(force=True)
    for _ in "before", "after":
        expect(page.get_by_text(f"Evidence for “{predicted}”")).to_be_visible()
        wait_until_idle(page)
        assert wait_until_playing(page) == 768
        assert name.replace("/", "%2F") in page.url
        expect(page.get_by_text(f"Wrong: the word is “{reference}”")).to_be_visible()
        page.reload()


def test_tabs_have_independent_state(open_page):
    first, second = open_page("page=Saliency&target=scoala"), open_page("run=grid-words")
    expect(second.get_by_role("button", name="Download GRID")).to_be_visible()
    expect(
        second.get_by_text(f"{lr.evaluate('grid-words').scores['accuracy']:.1%}", exact=True).first
    ).to_be_visible()
    expect(second.locator('path[aria-label*="Read as: blue; Said: blue;"]')).to_be_visible()
    first.bring_to_front()
    first.get_by_text("Run both checks").click()
    expect(first.get_by_text("Stilling the map's top tenth")).to_be_visible()
    expect(first.get_by_text("Evidence for “scoala”")).to_be_visible()


def test_data_page_shows_counts_drops_and_leaks(tmp_path, empty_home):
    directory = write_mouth_corpus(tmp_path / "takes")
    shutil.copy(directory / "ann/take0.mp4", directory / "di/take0.mp4")
    (directory / "bo/take1.mp4").write_bytes(b"")
    assert "No dataset" in open_app(page="Data").info[0].value
    lr.prepare("folder", directory, cropped=True, val="cy", test="di")
    app = open_app(page="Data", crops="no")
    _, classes, dropped, leaks = (table.value for table in app.dataframe)
    assert classes.to_numpy().tolist() == [["no", 3, 2, 2], ["sì", 3, 2, 2]]
    assert dropped["id"].tolist() == ["bo/take1"]
    assert leaks.to_numpy().tolist() == [["identical video", "ann/take0, di/take0", "train, test"]]


@pytest.mark.parametrize("table", ["a1", "b-fig6", "b-future"])
def test_tables_page_shows_shipped_results(table):
    app = open_app(page="Tables", table=EXPERIMENTS[table].title)
    assert app.selectbox(key="table").value == table
    assert app.selectbox(key="measured").value == "shipped"


def test_locating_corpus_enables_overlay(shared_directory, empty_home, tmp_path):
    evaluation = lr.evaluate("grid-words")
    row_index = evaluation.find_best_row(evaluation.predictions.index)
    clip = evaluation.predictions.loc[row_index, "clip"]
    for file in f"{clip}.mp4", f"alignments/{clip}.align":
        (tmp_path / "grid" / file).parent.mkdir(parents=True)
        shutil.copy(shared_directory / "corpora/grid" / file, tmp_path / "grid" / file)
    app = open_app(run="grid-words")
    app.text_input[0].set_value(f'"{tmp_path / "grid"}"').run()
    next(button for button in app.button if button.label == "Use folder").click().run()
    assert app.subheader[0].value.startswith("Read as") and not app.error


@pytest.mark.parametrize("run", [directory.name for directory in SHIPPED_RUNS_DIRECTORY.iterdir()])
@pytest.mark.parametrize("page", PAGES)
def test_every_page_opens_for_every_shipped_run(open_page, run, page):
    tab = open_page(f"run={run}&page={page}")
    expect(tab.get_by_role("radio", name=page, exact=True)).to_be_checked()
    expect(
        tab.get_by_test_id("stMain")
        .locator(".stAlert, .stVegaLiteChart, .stDataFrame, .stButton")
        .first
    ).to_be_visible()
    wait_until_idle(tab)
    assert not tab.get_by_test_id("stAlertContentError").count()


@pytest.mark.parametrize("page", PAGES)
def test_every_page_works_for_every_task(task_runs, tiny_run, page):
    for run in tiny_run, *task_runs.values():
        other = "drawn-words" if run.task is tiny_run.task else ""
        app = open_app(run=run.name, page=page, other=other, checks="true")
        assert app.selectbox(key="run").value == run.name
        assert not app.error


@pytest.mark.parametrize(
    "breakdown", ["Most confused pairs", "Most confident mistakes", "By speaker", "Calibration"]
)
def test_each_error_breakdown_has_table(breakdown):
    app = open_app(
        page="Errors",
        run="grid-words",
        cut=breakdown,
        visemes="English",
        order="similarity",
        cells="rate",
    )
    assert len(app.dataframe[0].value) > 0 and "look alike" in app.info[0].value


def test_retraining_invalidates_cached_run(drawn_dataset):
    frame_counts = []
    for window in 29, 25:
        lr.train(
            "words",
            drawn_dataset,
            name="again",
            overwrite=True,
            settings=TINY_SETTINGS | {"view.window": window},
        )
        frame_counts.append(open_app(run="again", page="What if").slider(key="frames").max)
    assert frame_counts == [29, 25]


def test_corrupt_run_shows_error_and_other_runs_open(empty_home):
    (empty_home / "runs/broken").mkdir(parents=True)
    (empty_home / "runs/broken/run.json").write_text("{", encoding="utf-8")
    app = open_app(run="broken")
    assert "damaged" in app.error[0].value
    assert not app.selectbox(key="run").set_value("grid-words").run().error


def test_pages_handle_500_classes_and_25000_predictions(empty_home):
    directory = shutil.copytree(SHIPPED_RUNS_DIRECTORY / "grid-words", empty_home / "runs/large")
    rng = np.random.default_rng(0)
    table = lr.evaluate(directory).predictions.sample(25_000, replace=True, random_state=0)
    reference = np.arange(25_000) % 500
    predicted = np.where(
        rng.random(25_000) < 0.85, reference, (reference + rng.integers(1, 9, 25_000)) % 500
    )
    columns = {"truth": reference, "predicted": predicted, "clip": np.arange(25_000)}
    for column, indices in columns.items():
        table[column] = np.char.add("w", indices.astype(str))
    table.to_csv(directory / "predictions.csv", index=False)
    app = open_app(run="large", page="Errors", order="similarity", said="w499")
    assert "The 60 most confused of 500 classes" in " ".join(
        caption.value for caption in app.caption
    )
    assert "**50 clips**" in [text.value for text in app.markdown]
    assert len(open_app(run="large").selectbox(key="clip").options) == 50


def test_inside_page_survives_rerun_and_reports_clip_count(tiny_run):
    app = open_app(run="tiny", page="Inside", split="val")
    assert not app.segmented_control(key="colour").set_value("speaker").run().exception
    clip_count = len(tiny_run.evaluate(split="val").predictions)
    assert any(f"{clip_count} of {clip_count} clips" in text.value for text in app.caption)


def test_scores_on_other_dataset_survive_rerun(drawn_dataset):
    app = open_app(run="drawn-words", page="Errors", data=drawn_dataset.name, split="val")
    expected = app.dataframe[0].value
    assert not app.selectbox(key="order").set_value("error").run().exception
    assert app.dataframe[0].value.equals(expected)


def test_long_upload_survives_selecting_another_segment(shared_directory):
    app = open_app(run="grid-words", video="Upload")
    app.session_state["upload_path"] = shared_directory / "videos/h264.mp4"
    menu = next(menu for menu in app.run().selectbox if menu.label == "Look at")
    first_prediction = app.subheader[0].value
    assert not menu.set_value(menu.options[1]).run().exception
    assert first_prediction != app.subheader[0].value == "Read as “blue”"


def test_what_if_page_shows_no_op_edit_as_error():
    app = open_app(page="What if")
    assert not app.error and len(app.subheader) == 2
    app.slider(key="frames").set_value((5, 5)).run()
    assert ["“Hide frames” set to (5, 5)" in error.value for error in app.error] == [True]
    assert len(app.subheader) == 1 and not app.exception
    assert not app.slider(key="frames").set_value((5, 9)).run().error


@pytest.mark.parametrize("page", PAGES)
def test_corrupt_predictions_give_one_error_on_each_page(empty_home, page):
    directory = shutil.copytree(SHIPPED_RUNS_DIRECTORY / "drawn-words", empty_home / "runs/corrupt")
    (directory / "predictions.csv").write_bytes(b"\xff\xfe\x00")
    # Inside reads no predictions, so its model's metadata is corrupted instead.
    if page == "Inside":
        (directory / "run.json").write_text("{", encoding="utf-8")
    app = open_app(run="corrupt", page=page, other="drawn-words")
    assert ["damaged" in error.value for error in app.error] == [True]
    # For drawn-words, Inside would first draw the whole corpus.
    app.selectbox(key="run").set_value("grid-words" if page == "Inside" else "drawn-words").run()
    assert not app.error and not app.exception


def test_truncated_error_chart_reports_class_count():
    class_count = (lr.evaluate("drawn-words").per_class["errors"] > 0).sum()
    captions = [caption.value for caption in open_app(run="drawn-words").caption]
    assert any(f"18 of {class_count} classes" in caption for caption in captions)


def test_app_configures_process_once(monkeypatch):
    tune_allocator = Mock()
    logger = logging.getLogger("lipread")
    monkeypatch.setattr("lipread_core.utils.allocator.tune_allocator", tune_allocator)
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", False)  # Hide pytest's handlers on the root logger.
    st.cache_resource.clear()
    open_app(page="Tables").run()
    open_app(page="Tables")
    assert tune_allocator.call_count == 1
    assert len(logger.handlers) == 1
    st.cache_resource.clear()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("choose other `data`.", "choose other “Scored on”."),
        ("declare that with `cropped=True`.", "declare that with “It shows only a mouth”."),
        ("fine-tune with `init=a`.", "fine-tune with “Start from” set to a on the Teach page."),
        ("train with `overwrite=True`.", "train with the command line's overwrite option."),
        ("prepared with `limit=9`.", "prepared with the command line's limit option set to 9."),
        ("choose another `name`.", "choose another name."),
    ],
)
def test_format_message_replaces_parameters(message, expected):
    from views.messages import format_message

    assert format_message(message) == expected


def test_data_page_renders_parameters_in_drop_reasons(shared_directory, empty_home, tmp_path):
    (tmp_path / "takes/yes").mkdir(parents=True)
    for name in "h264.mp4", "no_face.mp4":
        shutil.copy(shared_directory / "videos" / name, tmp_path / "takes/yes")
    lr.prepare("folder", tmp_path / "takes")
    (reason,) = open_app(page="Data").dataframe[-1].value["reason"]
    assert reason.endswith("declare that with the command line's cropped option.")


def test_corpus_form_reports_concurrent_preparation(shared_directory, empty_home):
    app = open_app(run="grid-words")
    app.text_input[0].set_value(str(shared_directory / "corpora/grid-as-published")).run()
    with acquire_write_lock(empty_home / "datasets/grid"):
        next(button for button in app.button if button.label == "Use folder").click().run()
    assert "is preparing GRID" in app.info[0].value and not app.error
