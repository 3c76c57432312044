# ShuffleNetV2 for species, from scratch, with the variant that its authors picked.
# Yuan et al., Phyton 2023, 92(4), 1037-1058, doi:10.32604/phyton.2023.025343.
#
# The others: --model.backbone shufflenet_v2, or that name with _se, _sk, _k5, _ks4 or _csp.
# Measured results: docs/results.md.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Classifier
  init_args:
    backbone: shufflenet_v2_liteconv
    head: linear
    pretrained: false
    optimizer: sgd
    lr: 0.01
    momentum: 0.9
    weight_decay: 0.00004
    schedule: exponential
    gamma: 0.9
    warmup: 0
    averaging: 0
    score_training: 256

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: 224
    batch_size: 16
    resize: crop
    augment: [resized_crop, flip]

trainer:
  max_epochs: 20

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  data:
    init_args:
      image_size: 96
  trainer:
    max_epochs: 8
