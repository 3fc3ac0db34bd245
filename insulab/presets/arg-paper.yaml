# ARG-Mask RCNN as published: ResNet-101 with a deep stem, and the values of Table 2.
# It wants a GPU. Add data.path=YOUR_PHOTOS.
model:
  kind: arg
  backbone: resnet101d.ra2_in1k
  steadiness: 1
  size: 640
  detail: 4096
  denoise: 0.5
  anchors: usual
  channels: 256
  proposals: 256
sweep:
  trials: 12
  epochs: 8
  grace_epochs: 2
train:
  epochs: 60
  batch_size: 8
  optimizer: sgd
  lr: 0.001
  weight_decay: 0.0001
