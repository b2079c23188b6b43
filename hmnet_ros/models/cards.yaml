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
  scores: []
  limits:
    - It finds large surfaces and cars, but mostly misses poles, signs and fences.
depth:
  scores: []
  limits:
    - It gives metres only if it is told the camera's focal length.
tracking:
  scores:
    - A success rate of 0.65 on generated drives by day.
    - A mean IoU of 0.67 and 0.72 for two cars in a real recording.
  limits:
    - It ignores colour, and may jump to a similar object that passes in front of the target.
every task:
  limits:
    - All its training events were simulated. It is not fit to protect people.
