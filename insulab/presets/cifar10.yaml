# GA-GD on a small CNN, as in Figure 8 of the ARG-Mask RCNN paper. Add data.path=CIFAR10.
model: insulab.models.cifar:CifarTask
data:
  copy_likeness: 1 # at 32 pixels, different pictures can look like copies
  val_share: 0.1
sweep:
  trials: 0
evolve:
  layers: [blocks, head]
  population: 12
  generations: 6
  examples: 256
train:
  epochs: 8
  batch_size: 64
  optimizer: sgd
  lr: 0.06
  weight_decay: 0.0005
