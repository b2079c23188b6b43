# The defaults. Copy this file, keep what you change, and pass it as params_file.
/**/hmnet_boxes3d:
  ros__parameters:
    # The largest difference between the stamps of detections and of a depth image at which the two are still combined.
    slop: 30.0
