"""The camera model and its calibration, 2D boxes and 3D boxes."""
