# MC-LCNN: MC-ResNet, its neck and a GFL head, from scratch.
# Qi et al., Plants 2022, 11(7), 838, doi:10.3390/plants11070838. Its widths and depths are inferred.
#
# The paper's SGD at 2e-4 barely learns from scratch, so AdamW is the default. For the paper's, add:
#   --model.optimizer sgd --model.lr 0.0002 --model.momentum 0.8 --model.weight_decay 0.0002
# Its ablations: --model.backbone_options.spp false, --model.backbone_options.stem_depth 3,
#   --model.neck_options.drop_block 0, --model.averaging 0

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Detector
  init_args:
    backbone: mc_resnet
    neck: mc
    head: gfl
    pretrained: false
    optimizer: adamw
    lr: 0.001
    weight_decay: 0.05
    schedule: steps
    gamma: 0.1

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: 416
    batch_size: 32
    resize: stretch
    augment: [cutout, blur]
    area_limits: [1394, 2888]

trainer:
  max_epochs: 300
  gradient_clip_val: 10.0

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      backbone_options: {width: 8, depths: [1, 1, 2, 1]}
      neck_options: {widths: [32, 48, 64], width: 32}
      head_options: {depth: 1}
      lr: 0.005
  data:
    init_args:
      image_size: 128
      batch_size: 16
      area_limits: [700, 1400]
  trainer:
    max_epochs: 8
