# The MGFNet paper's Table 2 at laptop scale, and three variants that explain its first step.
#   insulab compare benchmarks/experiments/mgfnet_ablation.yaml data.path=PHOTOS storage=runs
model: {size: 96, freeze: 1}
train: {epochs: 12}
compare:
  folds: 3
  seeds: 1
  variants:
    (a) backbone: {model.kind: plain, model.clipping: false}
    (b) + clipping: {model.kind: plain}
    (c) + granularities, KL: {model.locate: 0, model.attention: false}
    (d) + attention: {model.locate: 0}
    (e) + locators: {}
    (a) with as many steps: {model.kind: plain, model.clipping: false, train.epochs: 31}
    (b) without overlap: {model.kind: plain, model.overlap: 0}
    (a) with as many pixels: {model.kind: plain, model.clipping: false, model.size: 160}
