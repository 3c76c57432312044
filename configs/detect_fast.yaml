# The detector for a field computer: MobileNetV4-small, a narrow FPN and a light GFL head.
#
# Its image size, windows and length follow the data. To set them: --data.image_size,
# --data.window and --trainer.max_epochs.
# How it was chosen, and its results: docs/results.md.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Detector
  init_args:
    backbone: timm/mobilenetv4_conv_small.e2400_r224_in1k
    neck: fpn
    neck_options: {width: 64, norm: true}
    head: gfl
    head_options: {depth: 0, kernel: 1, assigner: aligned, beta: 0, box_weight: 6, distribution_weight: 1.5, nms_iou: 0.5, shares_prior: true}
    pretrained: true
    lr: 0.003
    backbone_lr_scale: 0.5
    freeze: 0.1
    length: 24
    scratch_factor: 4

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: null
    window: auto
    batch_size: 8
    augment: [flip, crop, mosaic, hue, saturation, exposure]

trainer:
  gradient_clip_val: 10.0

# Laid over the others where objects are large, unless you name a part of the model: a head that finds
# objects apart from naming them, and so learns many classes from few photos.
large_objects:
  model:
    init_args:
      neck: pca
      head: agnostic
      head_options: {strides: [16, 32]}
      backbone_lr_scale: 0.1
  data:
    init_args:
      window: null
      repeats: 3

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      pretrained: false
      lr: 0.004
      length: 19
      scratch_factor: 1
  data:
    init_args:
      image_size: 128
      batch_size: 16
