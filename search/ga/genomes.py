"""A run's `genomes` folder: every chromosome, and the layout that decodes it."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import islice
from os import PathLike, fspath

import numpy as np
from safetensors import SafetensorError, numpy, torch
from torch import Tensor

from insulab.analysis.run import open_run
from insulab.errors import InputError
from insulab.search.ga.genome import Genes, Genome, Segment
from insulab.search.stage import Row
from insulab.store.files import Folder
from insulab.store.keys import key_of

_LAYOUT, _CENTRES = "layout.json", "centres.safetensors"
_FILE_BYTES = 2**26  # writing a file takes twice its size in memory


class Genomes:
    def __init__(self, run: Folder, stage_key: str) -> None:
        self.folder = run / "genomes" / stage_key

    def write_genome(self, genome: Genome) -> None:
        centres = {name: centre.contiguous() for name, centre in genome.centres.items()}
        self.folder.write(_CENTRES, torch.save(centres))
        self.folder.write_json(_LAYOUT, [asdict(segment) for segment in genome.segments])

    def read_genome(self) -> Genome:
        with self.folder.naming_damage(_LAYOUT):
            layout = self.folder.read_json(_LAYOUT)
        with self.folder.naming_damage(_CENTRES, SafetensorError):
            centres = torch.load(self.folder.read(_CENTRES))
        return Genome(tuple(Segment(**s | {"shape": tuple(s["shape"])}) for s in layout), centres)

    def write(self, generation: int, chromosomes: Mapping[str, bytes]) -> None:
        """A file is named by what it holds, so none is ever changed."""
        keys, size = iter(chromosomes), max(map(len, chromosomes.values()), default=1)
        while part := list(islice(keys, max(1, _FILE_BYTES // size))):
            arrays = {key: np.frombuffer(chromosomes[key], np.uint8) for key in part}
            self.folder.write(f"{generation}/{key_of(part)}.safetensors", numpy.save(arrays))

    def read(self, generation: int, keys: set[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for entry in self.folder.list(f"{generation}/") if keys else ():
            with self.folder.naming_damage(entry.name, SafetensorError):
                stored = numpy.load(self.folder.read(entry.name))
            found |= {key: stored[key].tobytes() for key in keys & stored.keys()}
            if len(found) == len(keys):
                break
        if missing := keys - found.keys():
            raise InputError(
                f"{self.folder / str(generation)} lacks the chromosome {min(missing)}. "
                "Restore the folder from a copy."
            )
        return found


def stored_genes(run: Folder, evaluation: Row) -> Genes:
    genomes, key = Genomes(run, evaluation["stage_key"]), evaluation["key"]
    return genomes.read_genome().genes(genomes.read(int(evaluation["generation"]), {key})[key])


def stored_start(run: Folder, evaluation: Row) -> dict[str, Tensor]:
    """The weights and anchors of a recorded chromosome, by their names in the model."""
    return stored_genes(run, evaluation).state


def individual(location: str | PathLike[str]) -> Genes:
    """The genes of a run's winning chromosome; or, given `RUN#KEY`, of any that it recorded."""
    place, mark, key = fspath(location).rpartition("#")
    if not mark or "/" in key:
        place, key = fspath(location), ""
    run = open_run(place)
    rows = run.rows("evolve")
    rows = rows[rows["key"] == (key or run.winner.get("evolve", {}).get("key"))]
    if rows.empty:
        raise InputError(
            f"{run.folder} has no {f'chromosome {key}' if key else 'winner of an evolution'}. "
            "Give a run that has evolved, or RUN#KEY with a key from its evaluations."
        )
    return stored_genes(run.folder, rows.iloc[0].to_dict())
