# A linear probe on the class token of a frozen MAE encoder.
# Li et al., Horticulturae 2024, 10(5), 517, doi:10.3390/horticulturae10050517.
#
# --model.weights RUN probes an encoder that mae_pretrain has trained.
# With --data.augment [flip] the features are computed once, not in each epoch.

seed_everything: 0

model:
  class_path: lightning_plants.tasks.Classifier
  init_args:
    backbone: vit_large_mae
    head: linear
    pretrained: true
    freeze: true
    optimizer: rmsprop
    lr: 0.0001
    weight_decay: 0
    schedule: constant
    warmup: 0

data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    image_size: 224
    batch_size: 256
    resize: crop
    augment: [resized_crop, flip, grayscale]
    augment_chances: {grayscale: 0.2}

trainer:
  max_epochs: 50

# These apply only without --data.root: the encoder of mae_pretrain's sample, untrained.
sample:
  model:
    init_args:
      backbone: vit_tiny_mae
      backbone_options: {width: 64, depth: 4, num_heads: 2, patch_size: 4}
      pretrained: false
      lr: 0.01
      schedule: cosine
  data:
    init_args:
      image_size: 32
      batch_size: 64
      resize: stretch
      augment: [flip]
      sample_scenes: 2048
