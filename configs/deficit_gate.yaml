# The water-deficit cascade, stage 1: clear or blurry frames.
# Deng et al., Scientific Reports 2024, 14, doi:10.1038/s41598-024-60179-3.
#
# It only flips its images: blur would spoil the labels.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Classifier
  init_args:
    backbone: res_swin
    head: linear
    pretrained: true
    optimizer: adam
    lr: 0.00005
    weight_decay: 0
    monitor: loss

data:
  class_path: lightning_plants.datamodules.named_sets.GreenWall
  init_args:
    image_size: 256
    batch_size: 4
    augment: [flip]

trainer:
  max_epochs: 150

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      backbone_options: {width: 16, depths: [1, 2, 2, 1], window: 4, drop_path_rate: 0}
      pretrained: false
      lr: 0.0003
  data:
    init_args:
      image_size: 128
      batch_size: 16
      sample_scenes: 768
  trainer:
    max_epochs: 12
