# The recommended detector. It chooses between two designs from the size of the objects.
#
# The settings under small_objects or large_objects are laid over the others, which are
# detect_fast's, unless you name a part of the model.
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

# More training on a small set, a second look at each photo, mirrored, and box voting.
small_objects:
  model:
    init_args:
      head_options: {depth: 0, kernel: 1, assigner: aligned, beta: 0, box_weight: 6, distribution_weight: 1.5, nms_iou: 0.5, shares_prior: true, mirrors: true, voting_iou: 0.6}
      megapixels: 500

# Frozen DINOv2-S features, computed once, under a head that finds objects apart from naming them.
large_objects:
  model:
    init_args:
      backbone: timm/vit_small_patch14_dinov2.lvd142m
      backbone_options: {blocks: [2, 5, 8, 11]}
      neck: pca
      head: agnostic
      freeze: true
      lr: 0.002
      length: 17
  data:
    init_args:
      window: null
      repeats: 5
      augment: [flip, crop, mosaic, saturation, exposure]
      augment_chances: {crop: 0.7, mosaic: 0.3}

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
