# MC-LCNN's neck and head on other backbones, from scratch. Any timm model with maps will do:
#   --grid model.backbone=mc_resnet,timm/regnetx_004
config: mc_lcnn
grid:
  model.backbone:
    - mc_resnet
    - shufflenet_v2
    - timm/resnet18
    - timm/mobilenetv3_large_100
    - timm/efficientnet_b0
    - timm/cspdarknet53
