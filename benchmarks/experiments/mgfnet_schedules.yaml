# Does the fast way of training cost accuracy?
#   insulab compare benchmarks/experiments/mgfnet_schedules.yaml data.path=PHOTOS storage=runs
model: {size: 64, freeze: 1}
train: {epochs: 8}
compare:
  folds: 3
  seeds: 1
  variants:
    Algorithm 1, float32: {model.schedule: progressive, train.precision: float32}
    joint, auto precision: {model.schedule: joint}
    joint, twice the epochs: {model.schedule: joint, train.epochs: 16}
