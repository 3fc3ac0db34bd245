# A few hundred real photos, on two cores, within 45 minutes. Add data.path=YOUR_PHOTOS.
model:
  kind: arg
sweep:
  trials: 0
evolve:
  generations: 0
train:
  epochs: 12
  batch_size: 6
  lr: 0.0015
