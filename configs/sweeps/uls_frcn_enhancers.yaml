# ULS-FRCN with no image enhancer, and with each of the five.
config: uls_frcn
grid:
  data.enhancer: [null, unsharp, laplace, sobel, high_boost, hsv_v]
