# The water-deficit cascade, stage 3: dry plants in the greenery, by Faster R-CNN.
# Deng et al., Scientific Reports 2024, 14, doi:10.1038/s41598-024-60179-3.
#
# To start from the segmenter's backbone, as the paper does: --model.weights RUN
# The paper's other detector: --model.backbone resnet50

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Detector
  init_args:
    backbone: res_swin
    neck: fpn
    head: faster_rcnn
    pretrained: true
    optimizer: adam
    lr: 0.00001
    weight_decay: 0
    monitor: loss

data:
  class_path: lightning_plants.datamodules.named_sets.GreenWall
  init_args:
    image_size: 256
    batch_size: 4
    augment: [flip]

trainer:
  max_epochs: 100

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      backbone_options: {width: 16, depths: [1, 2, 2, 1], window: 4, drop_path_rate: 0}
      pretrained: false
      neck_options: {width: 32}
      head_options: {width: 128, rois: 32, train_proposals: 64, proposals: 48}
      lr: 0.002
  data:
    init_args:
      image_size: 128
      batch_size: 8
      sample_scenes: 768
  trainer:
    max_epochs: 4
