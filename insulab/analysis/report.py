"""report.html: one file that needs no network and runs no script."""

import yaml

from insulab.analysis import plots
from insulab.analysis.comparison import in_words
from insulab.analysis.frames import ranked
from insulab.analysis.gallery import gallery
from insulab.analysis.pages import render
from insulab.analysis.run import Run
from insulab.analysis.space import space

_REPORT = "report.html"
_BEST_TRIALS = 10


def write_report(run: Run) -> str:
    """Write the report into the run's folder, and return its location."""
    sections = {
        "model": [plots.confusion(run), plots.precision_recall(run), plots.training(run)],
        "sweep": [
            plots.verdict(run),
            plots.best_so_far(run, "sweep"),
            plots.score_by_setting(run),
            plots.speed_by_setting(run),
            plots.pareto_front(run),
            plots.surface(run),
            plots.importances(run),
            plots.learning_curves(run),
        ],
        "evolve": [
            plots.best_so_far(run, "evolve"),
            plots.finalists(run),
            plots.anchors(run),
            plots.generations(run),
            plots.ancestry(run),
        ],
        "compare": [plots.comparison(run), plots.precision_recall_by_epoch(run)],
        "cost": [plots.timeline(run)],
    }
    page = render(
        _REPORT,
        run=run,
        plots={name: [p for p in drawn if p is not None] for name, drawn in sections.items()},
        variants=in_words(run.comparison),
        gallery=gallery(run),
        settings=list(space(run.study)),
        best_trials=ranked(run.rows("sweep")).head(_BEST_TRIALS).to_dict("records"),
        study=yaml.safe_dump(run.study, sort_keys=False, allow_unicode=True),
    )
    run.folder.write(_REPORT, page.encode())
    return str(run.folder / _REPORT)
