# The whole pipeline within three minutes on two cores, on synthetic photos.
data:
  synthetic: 150
model:
  size: 64
  freeze: 1
sweep:
  trials: 4
  epochs: 2
verdict:
  finalists: 1
  epochs: 1
evolve:
  population: 16
  generations: 8
  longer: 3
train:
  epochs: 4
  lr: 0.002
