# ULS-FRCN: a light ResNet with Split SAM under a C4 Faster R-CNN, on photos with unsharp masking.
# Plants 2025, 14(16), 2533, doi:10.3390/plants14162533.
#
# The paper's other schemes: --model.backbone resnet50 or resnet_light, and --data.enhancer null.
# Only the stem and the shortcuts of a light ResNet can take ImageNet weights.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Detector
  init_args:
    backbone: resnet_light_sam
    head: faster_rcnn
    head_options: {c4: true}
    pretrained: true
    optimizer: adam
    lr: 0.0001
    weight_decay: 0.0005

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: 600
    batch_size: 4
    enhancer: unsharp
    augment: [flip]

trainer:
  max_epochs: 100
  gradient_clip_val: 10.0

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      backbone_options: {width: 8, depths: [1, 1, 2, 1]}
      head_options: {c4: true, width: 64, anchor_scales: [1.5, 2.5], roi_size: 8, rois: 32, train_proposals: 64, proposals: 48}
      pretrained: false
      lr: 0.004
  data:
    init_args:
      image_size: 128
      batch_size: 8
  trainer:
    max_epochs: 5
