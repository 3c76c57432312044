# MC-LCNN without each of its parts, and with a deeper stem.
config: mc_lcnn
runs:
  whole: {}
  no SPP: {model.backbone_options.spp: false}
  no EMA: {model.averaging: 0}
  no DropBlock: {model.neck_options.drop_block: 0}
  CBM x 2: {model.backbone_options.stem_depth: 2}
  CBM x 3: {model.backbone_options.stem_depth: 3}
  CBM x 4: {model.backbone_options.stem_depth: 4}
  CBM x 5: {model.backbone_options.stem_depth: 5}
