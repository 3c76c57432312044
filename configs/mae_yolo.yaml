# MAE-YOLO: a ViT encoder, pretrained as a masked autoencoder, under a YOLO neck and head.
# Li et al., Horticulturae 2024, 10(5), 517, doi:10.3390/horticulturae10050517.
#
# The paper trains with RMSprop, which can wreck a pretrained ViT, so AdamW is the default.
# For the paper's optimiser, add:
#   --model.optimizer rmsprop --model.weight_decay 0 --model.backbone_lr_scale 0.01
#   --model.layer_decay 1
# Other departures, and their reasons: docs/training.md.
# Measured results: docs/results.md.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Detector
  init_args:
    backbone: vit_large_mae
    neck: yolo
    head: yolo
    pretrained: true
    optimizer: adamw
    lr: 0.001
    weight_decay: 0.05
    backbone_lr_scale: 0.2
    layer_decay: 0.85

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: 224
    batch_size: 32
    augment: [flip, crop, mosaic, hue, saturation, exposure]

trainer:
  max_epochs: 300
  gradient_clip_val: 1.0

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      backbone: vit_tiny_mae
      backbone_options: {width: 96, depth: 3, num_heads: 3}
      neck_options: {widths: [32, 48, 64]}
      pretrained: false
      lr: 0.003
  data:
    init_args:
      image_size: 128
      batch_size: 16
  trainer:
    max_epochs: 16
