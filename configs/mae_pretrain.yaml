# Pretraining a ViT as a masked autoencoder, on photos with no labels.
# Li et al., Horticulturae 2024, 10(5), 517, doi:10.3390/horticulturae10050517.
#
# The paper trains with RMSprop at 1e-3, which can wreck a pretrained ViT, so AdamW is the default.
# For the paper's optimiser, add:
#   --model.optimizer rmsprop --model.lr 0.001 --model.weight_decay 0 --model.schedule plateau
#   --model.warmup 0
# The batch is for each device. See docs/pretraining.md.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.MaskedAutoencoder
  init_args:
    backbone: vit_large_mae
    pretrained: true
    optimizer: adamw
    lr: 0.00015
    weight_decay: 0.05

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: 224
    batch_size: 256
    resize: crop
    augment: [resized_crop, flip]

trainer:
  max_epochs: 500
  gradient_clip_val: 1.0

# These apply only without --data.root: the same parts, small enough for a laptop.
sample:
  model:
    init_args:
      backbone: vit_tiny_mae
      backbone_options: {width: 64, depth: 4, num_heads: 2, patch_size: 4}
      head_options: {width: 32, depth: 2, num_heads: 1, mask_ratio: 0.6}
      pretrained: false
      lr: 0.003
  data:
    init_args:
      image_size: 32
      batch_size: 16
      resize: stretch
      augment: [flip]
      sample_scenes: 2048
  trainer:
    max_epochs: 60
