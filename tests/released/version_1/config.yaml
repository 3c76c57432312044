format_version: 1
seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 6
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: 1.0
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: lightning_plants.tasks.Detector
  init_args:
    backbone: vit_tiny_mae
    head: yolo
    neck: yolo
    backbone_options:
      width: 8
      depth: 1
      num_heads: 2
    neck_options:
      widths:
      - 4
      - 4
      - 4
    head_options: null
    pretrained: false
    optimizer: adamw
    lr: 0.02
    weight_decay: 0.05
    momentum: 0.9
    backbone_lr_scale: 0.2
    layer_decay: 0.85
    warmup: 0.05
    averaging: 0.05
    capture: true
data:
  class_path: lightning_plants.datamodules.module.PlantData
  init_args:
    root: null
    image_size: 64
    batch_size: 16
    augment:
    - flip
    - crop
    - mosaic
    - hue
    - saturation
    - exposure
    augment_chances: null
    resize: null
    enhancer: null
    format: null
    group_by: null
    split_file: null
    split_shares: null
    split_seed: 0
    class_column: null
    masks: null
    mask_classes: null
    mask_foreground: white
    cache: auto
    cache_gb: 50.0
    sample_scenes: 256
