# YOLO11n's neck and head on a MobileNetV4 backbone, in Ultralytics' model format. `mobile.py` fills in layers 5 and 6.
backbone:
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [32, 1, 1]]
  - [-1, 1, Conv, [96, 3, 2]]
  - [-1, 1, Conv, [64, 1, 1]] # 4: stride 8
  - [-1, 1, Conv, [96, 3, 2]] # 5: stride 16
  - [-1, 1, Conv, [128, 3, 2]] # 6: stride 32
head:
  - [-1, 1, Conv, [256, 1, 1]] # 7
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 5], 1, Concat, [1]]
  - [-1, 1, C3k2, [128, false]] # 10
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 1, C3k2, [64, false]] # 13
  - [-1, 1, Conv, [64, 3, 2]]
  - [[-1, 10], 1, Concat, [1]]
  - [-1, 1, C3k2, [128, false]] # 16
  - [-1, 1, Conv, [128, 3, 2]]
  - [[-1, 7], 1, Concat, [1]]
  - [-1, 1, C3k2, [256, false]] # 19
  - [[13, 16, 19], 1, Detect, [nc]]
