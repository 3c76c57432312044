# A number for each photo, from a table's column: MobileNetV4-small, and a weighted mean of its cells.
#
# Where the table has several columns of numbers, name one: --data.class_column
# How it was chosen, and its results: docs/results.md.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Regressor
  init_args:
    backbone: timm/mobilenetv4_conv_small.e2400_r224_in1k
    head: value
    pretrained: true
    lr: 0.003
    backbone_lr_scale: 0.5
    length: 48
    scratch_factor: 2

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: 448
    batch_size: 8
    resize: stretch
    augment: [flip]

trainer:
  gradient_clip_val: 10.0

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      pretrained: false
      length: 20
      scratch_factor: 1
  data:
    init_args:
      image_size: 96
      batch_size: 16
