"""A sweep's speed against hand-written Tune scripts, its overhead, and how well `plan` foresees.

python benchmarks/sweep.py speed --data PHOTOS [--trials N] [--epochs N] [KEY=VALUE ...]
python benchmarks/sweep.py overhead [--trials N]
python benchmarks/sweep.py plan [--study STUDY] [KEY=VALUE ...]

`speed` times three processes from start to end, each with its own Ray and an empty cache. All
search k, alpha and beta with TPE, for the same network, loss, augmentation, trials and epochs,
with a worker on each core. `tutorial` is the script that Tune's PyTorch and Optuna tutorials lead
to: a new process for each trial, a photo decoded for each example, float32, channels-first, and
a checkpoint every epoch. `tuned` adds reused actors and ASHA. `insulab` is `insulab sweep`.

`overhead` sweeps a task that costs nothing, on one worker. `plan` plans a study and then runs it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import insulab
from insulab.study import load_study


def plain_trial(config, recipe, dataset):
    import torch
    from ray import tune

    from insulab.datasets.patches import straighten
    from insulab.datasets.photos import read_pixels
    from insulab.models.catalog import make_task
    from insulab.models.classifier import evidence
    from insulab.models.classifier import task as tasks
    from insulab.models.loop import initial_model
    from insulab.models.optimiser import learning_rate

    def decoded_afresh(dataset, string, size):
        return straighten(read_pixels(dataset, string.photo), string.box, size)

    tasks.cached_strip = evidence.cached_strip = decoded_afresh
    recipe = recipe.varied(config)
    task, settings = make_task(recipe.model, dataset), recipe.train
    model = initial_model(task, recipe.seed)
    model.normalise = lambda patches: type(model).normalise(model, patches).contiguous()
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=settings.weight_decay)
    for epoch in range(settings.epochs):
        model.train()
        batches = torch.randperm(task.size("train")).split(settings.batch_size)
        for step, indices in enumerate(batches):
            done = epoch + (step + 0.5) / len(batches)
            optimiser.param_groups[0]["lr"] = learning_rate(settings, done)
            batch = task.batch("train", indices.tolist(), (recipe.seed, epoch))
            for phase in task.phases:
                optimiser.zero_grad()
                task.loss(model, batch, phase).backward()
                optimiser.step()
        with torch.no_grad():
            scores = task.score(task.predict(model.eval(), "val", slice(None)))
        with tempfile.TemporaryDirectory() as folder:
            torch.save((model.state_dict(), optimiser.state_dict()), Path(folder, "checkpoint.pt"))
            tune.report(scores, checkpoint=tune.Checkpoint.from_directory(folder))


def plain_sweep(study, tuned):
    from optuna.samplers import TPESampler
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    from insulab.cluster.private import private_ray
    from insulab.datasets.loading import load_dataset

    dataset = load_dataset(study.data, study.seed).only(["train", "val"])
    recipe, space = study.recipe.varied({"train.epochs": study.sweep.epochs}), study.sweep.space
    asha = ASHAScheduler(max_t=study.sweep.epochs, reduction_factor=2) if tuned else None
    search = OptunaSearch(
        sampler=TPESampler(n_startup_trials=5, seed=study.seed),
        points_to_evaluate=[{key: recipe.get(key) for key in space}],
    )
    with private_ray():
        results = tune.Tuner(
            tune.with_parameters(plain_trial, recipe=recipe, dataset=dataset),
            param_space={key: tune.uniform(span.low, span.high) for key, span in space.items()},
            tune_config=tune.TuneConfig(
                metric="auc",
                mode="max",
                search_alg=search,
                scheduler=asha,
                num_samples=study.sweep.trials,
                reuse_actors=tuned,
            ),
            run_config=tune.RunConfig(storage_path=study.storage, verbose=0),
        ).fit()
    assert not results.errors, results.errors[0]
    curves = [result.metrics_dataframe["auc"] for result in results]
    return {"best": max(curve.max() for curve in curves), "epochs": sum(map(len, curves))}


def contend(name, folder, overrides):
    overrides = [f"storage={folder}", *overrides]
    if name == "insulab":
        run = insulab.run("mgfnet-laptop", overrides, stages=["sweep"])
        result = {"best": run.winner["sweep"]["value"], "epochs": len(run.epochs)}
        result["overhead"] = between_trials(run)
    else:
        result = plain_sweep(load_study("mgfnet-laptop", overrides), name == "tuned")
    Path(folder, "result.json").write_text(json.dumps(result))


def between_trials(run):
    """Seconds for each trial in which a warm worker was neither training nor scoring."""
    trials = run.rows("sweep")
    trials["start"] = (trials["started"] - trials["started"].min()).dt.total_seconds()
    trials["end"] = trials["start"] + trials["seconds"]
    ordered = trials.sort_values("start")
    return (ordered["start"] - ordered.groupby("worker")["end"].shift()).mean()


def timed(folder, *arguments):
    began = time.perf_counter()
    variables = os.environ | {"INSULAB_CACHE": f"{folder}/cache"}
    done = subprocess.run([sys.executable, *arguments], env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return time.perf_counter() - began, done.stdout


def speed(options):
    overrides = [
        *(f"data.path={options.data}", "model.size=48", "model.flips=false", "verdict.seeds=0"),
        *(f"sweep.trials={options.trials or 8}", f"sweep.epochs={options.epochs}"),
        *("sweep.grace_epochs=1", "evolve.generations=0", *options.overrides),
    ]
    results = {}
    for name in ("insulab", "tuned", "tutorial"):
        with tempfile.TemporaryDirectory() as folder:
            seconds, _ = timed(folder, __file__, "--contend", name, folder, *overrides)
            results[name] = json.loads(Path(folder, "result.json").read_text())
        results[name]["seconds"] = seconds
        print(
            f"{name:<9} {seconds:6.1f} s  {seconds / results['insulab']['seconds']:4.1f}x  "
            f"{results[name]['epochs']:3} epochs  best AUC {results[name]['best']:.3f}",
            flush=True,
        )
    print(
        f"Between insulab's trials, with building the model: {results['insulab']['overhead']:.2f} s"
    )


def overhead(options):
    tests = str(Path(__file__).parents[1] / "tests")
    sys.path.append(tests)
    os.environ["PYTHONPATH"] = tests
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder, "toy.yaml")
        study.write_text(
            "{storage: ., data.synthetic: 30, model.kind: 'toy_task:Toy', model.x: 0.0}"
        )
        overrides = {
            "sweep": {"trials": options.trials or 200, "epochs": 1},
            "sweep.space": {"model.x": {"low": 0, "high": 1}},
            "evolve.generations": 0,
            "resources.workers": 1,
        }
        run = insulab.run(study, overrides, stages=["sweep"])
        print(f"{between_trials(run):.3f} s a trial, over {len(run.rows('sweep'))} trials")


def plan(options):
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for command in ("plan", "run"):
            study = [options.study, f"storage={folder}", *options.overrides, "--json"]
            seconds, output = timed(f"{folder}/{command}", "-m", "insulab", command, *study)
            results[command] = json.loads(output)
        ran = Path(folder, results["run"]["name"])
        kept = (f for f in ran.rglob("*") if f.is_file() and not f.is_relative_to(ran / "data"))
        stored = sum(file.stat().st_size for file in kept)
    planned, real = results["plan"], results["run"]["stages"]
    rows = [
        (name, own["seconds"], real[name]["seconds"]) for name, own in planned["stages"].items()
    ]
    rows += [
        ("in all", planned["seconds"], seconds),
        ("MB", planned["storage"] / 1e6, stored / 1e6),
    ]
    for name, foreseen, found in rows:
        print(f"{name:<8} planned {foreseen:7.1f}  real {found:7.1f}  {foreseen / found - 1:+.0%}")


def main():
    if sys.argv[1:2] == ["--contend"]:
        contend(sys.argv[2], sys.argv[3], sys.argv[4:])
        return
    parts = {"speed": speed, "overhead": overhead, "plan": plan}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--data")
    parser.add_argument("--trials", type=int)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--study", default="demo")
    options = parser.parse_intermixed_args()
    if options.part == "speed" and not options.data:
        parser.error("speed needs --data PHOTOS")
    parts[options.part](options)


if __name__ == "__main__":
    main()
