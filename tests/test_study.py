import re

import pytest

from insulab.errors import InputError
from insulab.study import load_study, presets


def load(tmp_path, text, *overrides):
    (tmp_path / "mine.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_study(tmp_path / "mine.yaml", overrides)


@pytest.mark.parametrize("name", ["demo", "mgfnet-laptop", "mgfnet-paper"])
def test_mgfnets_presets_load_and_start_from_the_papers_values(name):
    study = load_study(name, ["data.path=photos"])
    assert (study.name, study.model.k, study.model.alpha, study.model.beta) == (name, 1.3, 0.8, 0.2)


def test_paths_in_a_file_are_relative_to_it_and_others_to_the_working_directory(
    tmp_path, monkeypatch
):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    study = load(tmp_path, "data: {path: photos}", "model.weights=w.safetensors")
    assert study.data.path == str(tmp_path / "photos")
    assert study.model.weights == str(tmp_path / "elsewhere" / "w.safetensors")
    assert str(study.folder) == str(tmp_path / "elsewhere" / "runs" / "mine")


def test_overrides_of_text_are_taken_as_typed():
    study = load_study("demo", ["name=007", "data.path=/a: b #2", "train.lr=1e-3"])
    assert (study.name, study.data.path, study.train.lr) == ("007", "/a: b #2", 0.001)


def test_overrides_can_be_a_mapping(tmp_path):
    study = load_study("demo", {"sweep.trials": 9, "train": {"epochs": 3}, "storage": tmp_path})
    assert (study.sweep.trials, study.train.epochs, study.storage) == (9, 3, str(tmp_path))


def test_one_dimension_can_be_added_to_the_space():
    study = load_study("demo", ["sweep.space.train.lr={low: 1e-4, high: 1e-2, log: true}"])
    assert list(study.sweep.space) == ["model.k", "model.alpha", "model.beta", "train.lr"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    study = load(tmp_path, "name: Tür\r\ndata.path: x\r\nsweep:\r\n".encode(encoding))
    assert study.name == "Tür"


def test_a_resolved_study_reads_back_as_itself(tmp_path):
    study = load_study("demo", ["name=no", "data.class_map={a: b}"])
    assert load(tmp_path, study.to_yaml(fingerprints={"format": 1})).flat() == study.flat()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sweep: {trails: 3}", "no key sweep.trails. Did you mean sweep.trials?"),
        ("population: 3", "Did you mean evolve.population?"),
        ("model: {k: 0.5}", "model.k is 0.5: input should be greater than or equal to 1"),
        ("model: {k: .nan}", "model.k is nan"),
        ("sweep: {trials: yes}", "sweep.trials is not a yes or no"),
        ("sweep: 3", "sweep is a section"),
        ("seed: 1\nseed: 2", "line 3: not valid YAML: seed is set twice"),
        ("model.k: 2\nmodel: {k: 3}", "model.k is set twice"),
        ("seed: [1", "not valid YAML"),
        ("name: 2027", "put it in quotes"),
        ("name: ../up", "without slashes"),
        ("sweep: {space: {model.kk: {low: 1, high: 2}}}", "Did you mean model.k?"),
        ("sweep: {space: {model.k: {low: 0, high: 2}}}", "gives model.k 0.0, but"),
        ("sweep: {space: {model.k: {low: 3, high: 2}}}", "low must be below high"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("#" * 200_000, "over 100,000 bytes"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_study_names_its_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"mine\.yaml.*{re.escape(message)}"):
        load(tmp_path, "data: {path: x}\n" + text)


def test_a_study_needs_data(tmp_path):
    with pytest.raises(InputError, match=r"add data\.path=FOLDER"):
        load(tmp_path, "seed: 1")


def test_a_variant_joins_a_ready_list_and_its_weights_are_a_path(tmp_path):
    text = "data: {path: x}\ncompare: {variants: {mine: {model.weights: w}}}"
    assert load(tmp_path, text).compare.variants == {"mine": {"model.weights": str(tmp_path / "w")}}
    study = load_study("demo", ["compare.variants=table3", "compare.variants.mine={model.k: 2}"])
    assert list(study.compare.variants) == ["without KL", "with KL", "mine"]


def test_the_study_that_a_job_gets_states_no_more_than_the_user_did(tmp_path):
    study = load_study("demo", ["compare.variants=table4"])
    shipped = load(tmp_path, study.stated_yaml())
    assert (shipped.flat(), shipped.stated()) == (study.flat(), study.stated())


@pytest.mark.parametrize("preset", presets())
def test_a_preset_reads_back_from_its_own_yaml(preset, tmp_path):
    study = load_study(preset, ["data.path=photos"])
    (tmp_path / "again.yaml").write_text(study.to_yaml())
    assert load_study(tmp_path / "again.yaml").flat() == study.flat()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.k=2"], "a detector has no key model.k"),
        (["model.rotatoin=false"], "Did you mean model.rotation"),
        (["model.kind=yolo"], "kind should be one of mgfnet"),
        (["model.size=100"], "model.size is 100: input should be a multiple of 32"),
        (["evolve.settings.model.size={low: 64, high: 128}"], "takes real numbers"),
    ],
)
def test_a_model_has_only_its_own_keys(overrides, message):
    with pytest.raises(InputError, match=message):
        load_study("arg-laptop", ["data.path=photos", *overrides])
