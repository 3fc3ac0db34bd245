"""The `resources` section of a study. A run may resume with other values."""

from pydantic import Field

from insulab.settings import Settings


class Resources(Settings):
    workers: int | None = Field(None, ge=1)
    """Workers of a search. By default as many as fit the cluster as it is."""
    cpus: int | None = Field(None, ge=1)
    """Cores for each worker. By default the workers share out the cores of the cluster."""
    gpus: float | None = Field(None, ge=0, le=1)
    """GPUs for each worker; a fraction lets search workers share one. By default 1, if any."""
    wait_minutes: float = Field(15, gt=0)
    """How long to wait for an autoscaler, or for other jobs, to make room."""
