# A few hundred real photos, on two cores, within half an hour. Add data.path=YOUR_PHOTOS.
model:
  backbone: resnet18.a1_in1k
  size: 128
  freeze: 1
  flips: true
sweep:
  trials: 8
  epochs: 4
verdict:
  finalists: 1
train:
  epochs: 48
