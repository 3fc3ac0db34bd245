# MGFNet as published: Table 1, Algorithm 1 and the learning-rate rule of section 4.1.1.
# It wants a GPU. Add data.path=YOUR_PHOTOS.
model:
  backbone: resnet50.a1_in1k
  freeze: 0
  size: 224
  k: 1.3
  alpha: 0.8
  beta: 0.2
  schedule: progressive
  # The paper has none of these three.
  overlap: 0
  augment: false
  locate: 0
sweep:
  trials: 24
  epochs: 16
  grace_epochs: 4
verdict:
  seeds: 5
train:
  epochs: 50
  batch_size: 8
  optimizer: sgd
  lr: 0.001
  lr_schedule: paper
  momentum: 0.9
  weight_decay: 0.0005
