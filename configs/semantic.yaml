# The recommended semantic segmenter: MobileNetV4-small (Apache-2.0) under a light U-Net.
#
# Its length follows the data; --trainer.max_epochs overrules that.
# How it was chosen, and its results: docs/results.md.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Segmenter
  init_args:
    backbone: timm/mobilenetv4_conv_small.e2400_r224_in1k
    head: unet
    head_options: {width: 32, dice_weight: 1.0}
    pretrained: true
    lr: 0.004
    backbone_lr_scale: 0.5
    freeze: 0.2
    length: 32

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: 512
    resize: stretch
    batch_size: 4
    augment: [flip, crop, rotation, saturation, exposure]

trainer:
  gradient_clip_val: 10.0

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      pretrained: false
  data:
    init_args:
      image_size: 128
      batch_size: 16
