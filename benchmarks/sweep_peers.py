"""A sweep as the tutorials of Tune and Optuna would have it written, for sweep.py."""

import json
import sys
import tempfile
from pathlib import Path

import torch
from optuna.samplers import TPESampler
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from insulab.cluster.private import private_ray
from insulab.datasets.loading import load_dataset
from insulab.datasets.patches import straighten
from insulab.datasets.photos import read_pixels
from insulab.models.catalog import make_task
from insulab.models.classifier import evidence
from insulab.models.classifier import task as tasks
from insulab.models.loop import initial_model
from insulab.models.optimiser import learning_rate
from insulab.study import load_study


def plain_trial(config, recipe, dataset):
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


if __name__ == "__main__":
    name, preset, *overrides = sys.argv[1:]
    study = load_study(preset, overrides)
    Path(study.storage, "result.json").write_text(json.dumps(plain_sweep(study, name == "tuned")))
