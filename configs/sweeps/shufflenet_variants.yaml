# ShuffleNetV2, its six variations, and two other CNNs, all from scratch.
config: shufflenet
runs:
  base: {model.backbone: shufflenet_v2}
  SE: {model.backbone: shufflenet_v2_se}
  SK: {model.backbone: shufflenet_v2_sk}
  K5: {model.backbone: shufflenet_v2_k5}
  Ks4: {model.backbone: shufflenet_v2_ks4}
  LiteConv: {model.backbone: shufflenet_v2_liteconv}
  CSP: {model.backbone: shufflenet_v2_csp}
  ResNet-18: {model.backbone: timm/resnet18}
  MobileNetV2: {model.backbone: timm/mobilenetv2_100}
