# MC-LCNN's 14 augmentations singly, and in the paper's combinations.
config: mc_lcnn
runs:
  none: {data.augment: []}
  flip: {data.augment: [flip]}
  shear: {data.augment: [shear]}
  crop: {data.augment: [crop]}
  rotation: {data.augment: [rotation]}
  grayscale: {data.augment: [grayscale]}
  hue: {data.augment: [hue]}
  saturation: {data.augment: [saturation]}
  exposure: {data.augment: [exposure]}
  blur: {data.augment: [blur]}
  noise: {data.augment: [noise]}
  cutout: {data.augment: [cutout]}
  mixup: {data.augment: [mixup]}
  cutmix: {data.augment: [cutmix]}
  mosaic: {data.augment: [mosaic]}
  mosaic + flip + rotation: {data.augment: [mosaic, flip, rotation]}
  cutout + blur: {data.augment: [cutout, blur]}
