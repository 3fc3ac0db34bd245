"""The `evolve` section of a study."""

from typing import Literal, Self

from pydantic import Field, model_validator

from insulab.settings import Settings

Bits = Literal[8, 16]


class Span(Settings):
    """The values that a learning setting's gene can take."""

    low: float
    high: float
    log: bool = False
    bits: Bits = 8

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.log and self.low <= 0:
            raise ValueError("low must be above 0 on a log scale")
        return self


class Layer(Settings):
    """A layer whose genes differ from `evolve.bits` and `evolve.reach`."""

    name: str
    bits: Bits | None = None
    reach: float | None = Field(None, gt=0)


class EvolveSettings(Settings):
    layers: tuple[str | Layer, ...] | None = None
    """Modules or parameters to evolve: names, or `{name, bits, reach}`. By default the head."""
    anchors: bool = True
    """Evolve the anchors, if the model has any."""
    settings: dict[str, Span] = Field(default_factory=dict)
    """Learning settings to evolve, such as `train.lr`, each with `{low, high, log, bits}`."""
    bits: Bits = 8
    """Bits in a gene of a layer or an anchor."""
    reach: float = Field(2.0, gt=0)
    """A new layer's genes span this many times its largest default weight, either way."""
    nudge: float = Field(0.25, gt=0)
    """A pretrained layer's genes move each weight by up to this many standard deviations."""
    start_from: str | None = None
    """Another run, or `RUN#KEY`. Its winner, or that individual, joins the first generation."""
    population: int = Field(32, ge=4)
    """Chromosomes in a generation. Raising it starts the evolution afresh."""
    generations: int = Field(15, ge=0)
    """Generations, counting the first. Raise it to evolve on."""
    minutes: float | None = Field(None, gt=0)
    """Stop after the generation in which the workers' time, added up, passes this."""
    stall: int | None = Field(None, ge=1)
    """Stop after this many generations without a new best."""
    selection: Literal["tournament", "best"] = "tournament"
    """Parents win a tournament, or are the better half."""
    tournament: int = Field(3, ge=1)
    """A parent is the best of this many."""
    mating: Literal["uniform", "two-point"] = "uniform"
    """Children swap any genes, or one stretch of them."""
    crossover: float = Field(0.9, ge=0, le=1)
    """The chance that two parents mix their genes."""
    mutation: float = Field(0.002, ge=0, le=1)
    """The chance that a bit flips. In anchors and settings, about two bits flip at the least."""
    elites: int = Field(2, ge=1)
    """How many of the best pass into the next generation unchanged."""
    steps: int | None = Field(None, ge=0)
    """Gradient steps before the validation loss is taken: 10, or 0 when only anchors evolve."""
    examples: int | None = Field(None, ge=1)
    """Validation examples for fitness: 1,024, or what the steps see if the whole model trains."""
    write_back: bool = False
    """Breed from the weights as the gradient steps left them, not as they began."""
    prune: bool = True
    """Where the whole model trains, drop a chromosome whose first steps are hopeless."""
    finalists: int = Field(4, ge=0)
    """How many of the best, with the controls, train for longer to decide the winner."""
    longer: int = Field(10, ge=2)
    """Finalists train for this many times the steps."""
    random_control: bool = True
    """Also try as many random chromosomes, to show what the genetic operators add."""

    @model_validator(mode="after")
    def _leaves_room_for_children(self) -> Self:
        if self.elites >= self.population:
            raise ValueError("elites must be fewer than the population")
        return self
