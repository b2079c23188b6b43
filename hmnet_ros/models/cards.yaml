# What `hmnet models NAME` says about the bundled model of each task.
# docs/measurements.md has the methods.
detection:
  scores:
    - AP50 of 0.74 for cars and 0.51 for pedestrians, on street photographs set in motion (CamVid).
    - AP50 of 0.70 and 0.41 on the same streets without frames.
  limits:
    - From real events alone, it found only half of the people in a small sample.
    - It sometimes takes an upright object, such as a doorway, for a pedestrian.
    - Its accuracy for riders has not been measured.
segmentation:
  scores:
    - An mIoU of 0.50 on street photographs set in motion (CamVid), and 0.45 without frames.
    - An IoU of 0.91 for the road, 0.80 for cars and 0.31 for people.
  limits:
    - It mostly misses signs, draws poles too wide, and often takes a road's edge for pavement.
depth:
  scores:
    - A mean relative error (AbsRel) of 0.20 against lidar, on one real street (KITTI).
    - An AbsRel of 0.22 to 0.29 on generated drives, through lenses of 0.5 to 1.5 sensor widths.
  limits:
    - It gives metres only if it is told the camera's focal length.
    - It is far too near for a camera that looks steeply down, and can take a bridge for sky.
tracking:
  scores:
    - A success rate of 0.65 on generated drives by day.
    - A mean IoU of 0.67 and 0.72 for two cars in a real recording.
  limits:
    - It ignores colour, and may jump to a similar object that passes in front of the target.
every task:
  limits:
    - All its training events were simulated. It is not fit to protect people.
