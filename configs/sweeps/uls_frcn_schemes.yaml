# ULS-FRCN's five schemes, from the unchanged Faster R-CNN to the whole model.
config: uls_frcn
runs:
  origin: {model.backbone: resnet50, data.enhancer: null}
  light: {model.backbone: resnet_light, data.enhancer: null}
  light + unsharp: {model.backbone: resnet_light, data.enhancer: unsharp}
  light + SAM: {model.backbone: resnet_light_sam, data.enhancer: null}
  ULS: {model.backbone: resnet_light_sam, data.enhancer: unsharp}
