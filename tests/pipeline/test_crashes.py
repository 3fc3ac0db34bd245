"""The driver is killed or stopped in each stage, and the same command is run again."""

import json
import re
from contextlib import suppress

import pandas as pd
import psutil
import pytest

import insulab
from insulab.store.files import open_folder
from insulab.store.record import read_table
from insulab.store.tables import EPOCHS, EVALUATIONS, TABLES

# Each stage is long enough to be caught in the middle.
LONG = ["sweep.trials=8", "sweep.pruning=none", "sweep.epochs=2", "train.epochs=8"]
LONG += ["evolve.generations=20", "evolve.steps=60", "evolve.finalists=0"]
LONG += ["resources.workers=1", "resources.cpus=1"]


def stored(run):
    return {name: read_table(run, table).to_pylist() for name, table in TABLES.items()}


def freeze_workers(family):
    for process in family:
        with suppress(psutil.NoSuchProcess):
            if re.match(r"ray::\w*(Worker|Trainable)", "".join(process.cmdline())):
                process.suspend()


def test_kill_9_in_each_stage_loses_and_repeats_nothing(command, tiny_study, tmp_path):
    run, snapshots = open_folder(tmp_path / "runs" / "tiny"), []
    for stage, table in (("sweep", EVALUATIONS), ("evolve", EVALUATIONS), ("train", EPOCHS)):
        driver = command("run", tiny_study, *LONG)
        driver.until(lambda: f"{stage} 2/" in driver.err)  # noqa: B023
        family = driver.process.children(recursive=True)
        freeze_workers(family)  # so that the stage cannot end while its first rows are stored
        first = 12 if stage == "evolve" else 1  # a generation, with its random control
        driver.until(lambda: read_table(run, table)["stage"].to_pylist().count(stage) >= first)  # noqa: B023
        driver.process.kill()
        driver.process.wait()
        assert run.read_json(f"stages/{stage}.json")["winner"] is None, "it was caught too late"
        snapshots.append(stored(run))
        for process in family:  # Ray's agents would take a minute or two to notice
            with suppress(psutil.NoSuchProcess):
                process.kill()

    last = command("run", tiny_study, *LONG, "--json").finish()

    assert json.loads(last.out)["state"] == "finished"
    final = stored(run)
    for snapshot in snapshots:
        assert all(final[name][: len(rows)] == rows for name, rows in snapshot.items())
    for name, table in TABLES.items():
        assert len(run.list(f"results/{name}/")) == 1
        assert not pd.read_parquet(run.local / "results" / name).duplicated(table.identity).any()
    assert sorted(r["number"] for r in final["evaluations"] if r["stage"] == "sweep") == [*range(8)]
    assert [r["epoch"] for r in final["epochs"] if r["stage"] == "train"] == [*range(1, 9)]
    # The record would drop a repeat, so ask the log, which notes all that was computed.
    _, second, third, fourth = run.read("logs/insulab.log").decode().split("Running in")[1:]
    assert not any(f"trial {row['number']} " in second for row in snapshots[0]["evaluations"])
    assert "evolve 1/20  0 evaluated" in third
    assert "train 1/8" not in fourth


def test_stop_from_another_terminal_keeps_the_work(command, tiny_study, tmp_path):
    run = open_folder(tmp_path / "runs" / "tiny")
    driver = command("sweep", tiny_study, *LONG, "sweep.trials=500")
    driver.until(lambda: "sweep 1/500" in driver.err)
    family = driver.process.children(recursive=True)
    with pytest.raises(insulab.InputError, match="in use by"):
        insulab.run(tiny_study, [*LONG, "sweep.trials=500", f"storage={tmp_path / 'runs'}"])
    command("stop", run).finish()
    assert "Finished work is kept" in driver.finish(1).err
    assert len(read_table(run, EVALUATIONS)) >= driver.err.count("complete") > 0
    assert not [p for p in psutil.wait_procs(family, 30)[1] if p.status() != psutil.STATUS_ZOMBIE]
