# The cascade's detector on ResNet-50 and on the Swin. `lightning deficit` scores each in the cascade.
config: deficit_detect
grid:
  model.backbone: [resnet50, res_swin]
