"""A DAVIS346's calibration, as camera_calibration writes it."""

CALIBRATION = """\
image_width: 346
image_height: 260
camera_name: davis
camera_matrix:
  rows: 3
  cols: 3
  data: [226., 0, 173, 0, 225, 133, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.37, 0.16, 1e-3, -0.002, 0]
rectification_matrix:
  rows: 3
  cols: 3
  data: [1, 0, 0, 0, 1, 0, 0, 0, 1]
projection_matrix:
  rows: 3
  cols: 4
  data: [200, 0, 177, 0, 0, 200, 127, 0, 0, 0, 1, 0]
"""
