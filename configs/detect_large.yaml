# The detector for a GPU: DINOv2-S (Apache-2.0), with its later half fine-tuned.
#
# The settings under large_objects are laid over the others where objects are large, unless you name
# a part of the model.
# How it was chosen, and its results: docs/results.md.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Detector
  init_args:
    backbone: timm/vit_small_patch14_dinov2.lvd142m
    backbone_options: {blocks: [2, 5, 8, 11]}
    neck: fpn
    neck_options: {width: 96, norm: true}
    head: gfl
    head_options: {depth: 0, kernel: 1, assigner: aligned, beta: 0, box_weight: 6, distribution_weight: 1.5, nms_iou: 0.5, shares_prior: true, voting_iou: 0.6}
    pretrained: true
    lr: 0.002
    backbone_lr_scale: 0.025
    layer_decay: 0.9
    freeze: 0.5
    warmup: 0.1
    length: 24

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: null
    window: auto
    batch_size: 4
    repeats: 2
    augment: [flip, crop, mosaic, saturation, exposure]

trainer:
  gradient_clip_val: 10.0

large_objects:
  model:
    init_args:
      neck: pca
      head: agnostic
      head_options: {dropout: 0.3}
      length: 17
  data:
    init_args:
      image_size: 320
      window: null
      augment_chances: {crop: 0.7, mosaic: 0.3}

# These apply only without --data.root: a small backbone that needs no download.
sample:
  model:
    init_args:
      backbone: timm/mobilenetv4_conv_small.e2400_r224_in1k
      pretrained: false
      lr: 0.004
      length: 19
  data:
    init_args:
      image_size: 128
      batch_size: 16
      repeats: 1
