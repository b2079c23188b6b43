# The defaults. Copy this file, keep what you change, and pass it as params_file.
/**/hmnet_boxes3d:
  ros__parameters:
    # The most by which the stamps of detections and depth may differ.
    slop: 30.0
