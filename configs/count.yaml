# The recommended counter, from a point on each object: MobileNetV4-small under a light U-Net.
#
# Its image size, windows, length and match radius follow the data.
# How it was chosen, and its results: docs/results.md.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Detector
  init_args:
    backbone: timm/mobilenetv4_conv_small.e2400_r224_in1k
    head: points
    head_options: {mirrors: true}
    pretrained: true
    lr: 0.004
    backbone_lr_scale: 0.5
    freeze: 0.1
    length: 48
    scratch_factor: 2

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: null
    window: auto
    batch_size: 8
    augment: [flip, crop, mosaic, hue, saturation, exposure]

trainer:
  gradient_clip_val: 10.0

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      pretrained: false
      length: 19
      scratch_factor: 1
  data:
    init_args:
      image_size: 128
      batch_size: 16
