# The recommended instance segmenter: MobileNetV4-small (Apache-2.0) under a light Mask R-CNN.
#
# Its image size and length follow the data. To set them: --data.image_size and --trainer.max_epochs.
# How it was chosen, and its results: docs/results.md.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Detector
  init_args:
    backbone: timm/mobilenetv4_conv_small.e2400_r224_in1k
    neck: fpn
    neck_options: {width: 48, norm: true}
    head: mask_rcnn
    head_options: {width: 256, rois: 96, train_proposals: 300, proposals: 150, mask_depth: 2, mask_detail: 8}
    pretrained: true
    lr: 0.002
    backbone_lr_scale: 0.5
    freeze: 0.2
    length: 24

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: null
    batch_size: 4
    augment: [flip, crop, hue, saturation, exposure]

trainer:
  gradient_clip_val: 10.0

# With fewer steps, a set of a few photos ends before its rare classes are learnt.
small_objects:
  model:
    init_args:
      least_steps: 480

# Laid over the others for several classes of large objects, unless you name a part of the model:
# frozen DINOv2-S features, computed once, under a head that outlines objects apart from naming them.
large_objects:
  model:
    init_args:
      backbone: timm/vit_small_patch14_dinov2.lvd142m
      backbone_options: {blocks: [2, 5, 8, 11]}
      neck: pca
      head: agnostic_masks
      freeze: true
      length: 17
  data:
    init_args:
      batch_size: 8
      repeats: 5
      augment: [flip, crop, mosaic, saturation, exposure]
      augment_chances: {crop: 0.7, mosaic: 0.3}

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      neck_options: {width: 32, norm: true}
      head_options: {width: 128, rois: 32, train_proposals: 64, proposals: 48, mask_depth: 1, mask_detail: 8}
      pretrained: false
      lr: 0.003
      length: 19
  data:
    init_args:
      image_size: 128
      batch_size: 8
