"""The driver: the one process that holds a run and writes to it."""

from collections.abc import Sequence
from typing import Any

from insulab.analysis.run import Run, open_run
from insulab.datasets.sample import Dataset
from insulab.errors import InputError, InsulabError
from insulab.pipeline import stopping
from insulab.pipeline.identity import as_begun, settle
from insulab.pipeline.ledger import Ledger
from insulab.pipeline.logs import open_log
from insulab.pipeline.prepare import prepare
from insulab.progress import copied_to, log, say
from insulab.schema import Study
from insulab.store.files import Folder
from insulab.store.guarded import GuardedFolder
from insulab.store.lease import Lease
from insulab.store.record import Record
from insulab.store.tables import STAGES


def drive(study: Study, stages: Sequence[str] = STAGES, address: str | None = None) -> Run:
    """Do what is left of these stages, and write the report."""
    if unknown := set(stages) - {*STAGES, "compare"}:
        raise InputError(f"There is no stage {unknown.pop()}. Use {', '.join(STAGES)} or compare.")
    if {"evolve", "train"} & set(stages):  # they must not start from a winner that is unchecked
        stages = ["verdict", *stages]
    study = as_begun(study, stages)
    if set(stages) == {"verdict"}:
        _require_a_sweep(study)
    with stopping.interruptible():
        dataset, description = prepare(study, comparing="compare" in stages)
        with Lease(study.folder, on_stop=stopping.request) as lease:
            folder = GuardedFolder(study.folder, lease.check)
            with open_log(folder, "insulab.log") as file, copied_to(file):
                fingerprints = settle(study, dataset)
                folder.write_json("data.json", description)
                try:
                    _work(study, folder, dataset, fingerprints, stages, address)
                except KeyboardInterrupt:
                    lease.check()  # it was no one's wish, if the lease is lost
                    log("Stopped.")
                    raise
                except InsulabError as error:
                    log(str(error))
                    raise

        from insulab.analysis.report import write_report  # matplotlib is slow to import

        run = open_run(study.folder)
        write_report(run)
        return run


def _require_a_sweep(study: Study) -> None:
    folder, swept = study.folder, "stages/sweep.json"
    if not (folder.exists(swept) and folder.read_json(swept)["winner"]):
        raise InputError(f"{folder} has no finished sweep to judge. Run `insulab sweep` first.")
    if not study.verdict.seeds:
        raise InputError(
            f"{folder} began with verdict.seeds=0, so its sweep kept no photos to be judged on. "
            "Sweep again under another name."
        )


def _work(
    study: Study,
    folder: Folder,
    dataset: Dataset,
    fingerprints: dict[str, Any],
    stages: Sequence[str],
    address: str | None,
) -> None:
    ledger = Ledger(study, folder, fingerprints["settings"])
    with Record(folder) as record:
        if "compare" not in stages and all(ledger.is_done(name) for name in stages):
            say("There is nothing left to do. A larger budget extends the run.")
        else:
            say(f"Running in {folder}. Ray's own output goes to logs/ray.log there.")

            from insulab.cluster.session import ray_session
            from insulab.cluster.visibility import require_visible
            from insulab.pipeline.stages import Stages

            with (
                open_log(folder, "ray.log") as file,
                ray_session(address, file),
                stopping.interruptible(),  # again, since starting Ray replaces SIGTERM's handler
            ):
                require_visible(dataset)
                Stages(study, folder, dataset, fingerprints, ledger, record).run(stages)
        record.compact()
