"""The final training's curves, as TensorBoard reads them."""

import io
import time

from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
from tensorboard.compat.proto.summary_pb2 import Summary  # type: ignore[import-untyped]
from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

from insulab.models.loop import Epoch
from insulab.models.optimiser import learning_rate
from insulab.models.settings import TrainSettings
from insulab.store.files import Folder


def write_epoch(folder: Folder, epoch: Epoch, settings: TrainSettings) -> None:
    """A file for each: S3 cannot append, and an epoch that is trained again replaces its own."""
    scalars = {
        "train/loss": epoch.loss,
        "train/lr": learning_rate(settings, epoch.epoch - 0.5),
        "train/seconds": epoch.seconds,
        **{f"val/{name}": value for name, value in epoch.metrics.items()},
    }
    values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
    event = Event(wall_time=time.time(), step=epoch.epoch, summary=Summary(value=values))
    file = io.BytesIO()
    RecordWriter(file).write(event.SerializeToString())
    folder.write(f"events.out.tfevents.{epoch.epoch:06}", file.getvalue())
