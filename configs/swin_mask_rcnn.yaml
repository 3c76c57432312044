# Mask R-CNN on Swin-T (MIT) with an FPN: a recipe of this project's, for outlined objects.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Detector
  init_args:
    backbone: swin_t
    neck: fpn
    head: mask_rcnn
    head_options: {mask_detail: 8}
    pretrained: true
    optimizer: adamw
    lr: 0.0002
    weight_decay: 0.05
    backbone_lr_scale: 0.5

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: 640
    batch_size: 4
    augment: [flip, crop, hue, saturation, exposure]

trainer:
  max_epochs: 36
  gradient_clip_val: 10.0

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      backbone_options: {width: 32, depths: [1, 1, 1, 1], window: 4, drop_path_rate: 0}
      neck_options: {width: 32, norm: true}
      head_options: {width: 128, rois: 32, train_proposals: 64, proposals: 48, mask_depth: 1, mask_detail: 8}
      pretrained: false
      lr: 0.0015
  data:
    init_args:
      image_size: 128
      batch_size: 8
      augment: [flip]
  trainer:
    max_epochs: 5
