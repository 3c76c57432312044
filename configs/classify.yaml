# The recommended classifier: DINOv2-S (Apache-2.0), probed first and fine-tuned only if need be.
#
# To fine-tune whatever the probe scores: --model.probe_first null
# To stop at the probe: --model.freeze true
# How it was chosen, and its results: docs/results.md.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Classifier
  init_args:
    backbone: timm/vit_small_patch14_dinov2.lvd142m
    head: linear
    pretrained: true
    probe_first: 0.97
    freeze: 0.66
    lr: 0.001
    backbone_lr_scale: 0.015
    warmup: 0.1
    label_smoothing: 0.1
    length: 10

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: 224
    batch_size: 16
    resize: stretch
    augment: [resized_crop, flip]
    augment_chances: {resized_crop: 0.5}

trainer:
  gradient_clip_val: 1.0

# These apply only without --data.root: a small backbone that needs no download.
sample:
  model:
    init_args:
      backbone: shufflenet_v2_liteconv
      pretrained: false
      lr: 0.003
      length: 20
  data:
    init_args:
      image_size: 96
      batch_size: 32
