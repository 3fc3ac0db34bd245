"""GA-GD's evaluations a second, against EvoTorch, PyGAD and DEAP's bit lists over Ray tasks.

All take 10 steps of AdamW on the same synthetic features, then the loss on 256 more, for a
population of 64. The libraries call one fitness function for each chromosome. Our time includes
storing every chromosome and row, and pruning is off. The heads, of 16,482 and 263,682 weights, are
trained as one tensor, and the CNN takes the general path. Each contender and each of our workers
has one core, but DEAP's tasks may use all. DEAP has a single round.
"""

import io
import json
import resource
import statistics
import time
from functools import partial

import evolve_peers as peers
import racing
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import TensorDataset

from insulab.cluster.capacity import Crew
from insulab.cluster.pool import Pool
from insulab.cluster.session import ray_session
from insulab.models.settings import Recipe, TrainSettings
from insulab.progress import console
from insulab.search.ga.alone import evolve_alone, on_ray
from insulab.search.ga.modules import module_subject
from insulab.search.ga.settings import EvolveSettings

STEPS, BATCH, VALIDATION, POPULATION = 10, 16, 256, 64
LEAD, SCALING = "insulab, times the faster library", "two workers, times one"


def head(hidden):
    return nn.Sequential(nn.Linear(512, hidden), nn.ReLU(), nn.Linear(hidden, 2))


def cnn():
    layers = nn.Conv2d(8, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.ReLU()
    return nn.Sequential(nn.Unflatten(1, (8, 8, 8)), *layers, nn.Flatten(), nn.Linear(512, 2))


CASES = {  # the model, and the generations
    "small head": (partial(head, 32), 10),
    "large head": (partial(head, 512), 3),
    "CNN": (cnn, 3),
}


def examples(count):
    features = torch.randn(count, 512, generator=torch.Generator().manual_seed(count))
    return features, (features[:, :8].sum(1) > 0).long()


def ours(build, generations, workers=None, population=POPULATION):
    data = (TensorDataset(*examples(count)) for count in (STEPS * BATCH, VALIDATION))
    recipe = Recipe(train=TrainSettings(batch_size=BATCH))
    subject = module_subject(build, functional.cross_entropy, *data, recipe)
    plain = {"finalists": 0, "prune": False, "random_control": False, "examples": VALIDATION}
    settings = EvolveSettings(layers=[""], population=population, generations=generations, **plain)
    return len(evolve_alone(subject, settings, workers).rows)


def theirs(search, build, generations):
    minibatches = list(zip(*(t.split(BATCH) for t in examples(STEPS * BATCH)), strict=True))
    return search(
        peers.Fitness(build(), minibatches, examples(VALIDATION)), POPULATION, generations
    )


def speeds(contenders, rounds):
    """Evaluations a second in each round, after one to warm up."""
    found = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, search in contenders.items():
            started = time.perf_counter()
            found[name].append(search() / (time.perf_counter() - started))
    return {name: own[1:] for name, own in found.items()}


def against_libraries(build, generations, rounds):
    contenders = {
        "insulab": partial(ours, build, generations),
        "EvoTorch": partial(theirs, peers.evotorch_search, build, generations),
        "PyGAD": partial(theirs, peers.pygad_search, build, generations),
    }
    return speeds(contenders, rounds)


def with_ray(rounds):
    (small, _), found = CASES["small head"], {case: {} for case in CASES}
    with ray_session(None, io.StringIO()):
        for count in (1, 2):
            with Pool(Crew(count, cpus=1, gpus=0)) as pool:
                for case, own in found.items():
                    search = partial(ours, *CASES[case], pool)
                    own |= speeds({f"insulab, {count} on Ray": search}, rounds)
        deap = partial(theirs, peers.deap_search, small, 2)
        found["small head"] |= speeds({"DEAP on Ray": deap}, 1)
    return found


def driver_memory():
    with on_ray(2) as pool:
        ours(partial(head, 2000), 3, pool, population=200)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main():
    parser = racing.arguments(__doc__, rounds=3)
    parser.add_argument("--memory", action="store_true", help="200 chromosomes of 1 M weights")
    options = racing.parse(parser, threads=1)
    console.quiet = True
    if options.memory:
        print(f"The driver's peak: {driver_memory():.2f} GB")
        return

    found = {case: against_libraries(*work, options.rounds) for case, work in CASES.items()}
    for case, more in with_ray(options.rounds).items():
        found[case] |= more
    rows = {name: {} for name in (*found["small head"], LEAD, SCALING)}
    for case, own in found.items():
        for name, rates in own.items():
            rows[name][case] = statistics.median(rates)
        rows[LEAD][case] = min(racing.ratio(own["insulab"], own[p]) for p in ("EvoTorch", "PyGAD"))
        rows[SCALING][case] = racing.ratio(own["insulab, 2 on Ray"], own["insulab, 1 on Ray"])
    result = {"ratio": rows[LEAD]["small head"], "figures": rows, "per_second": found}
    print(json.dumps(result) if options.json else racing.table(rows))


if __name__ == "__main__":
    main()
