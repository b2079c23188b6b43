# The defaults. Copy this file, keep what you change, and pass it as params_file.
/**/hmnet_tracking:
  ros__parameters:
    # Which model to run: a name that `hmnet models` lists, the path of a checkpoint, or a folder that `hmnet export` wrote. auto uses the bundled model.
    model: "auto"
    # Where the model runs: auto, cpu, cuda, cuda:N, tensorrt or openvino. auto runs a bundled or an exported model on the CPU, and any other model on CUDA if a working GPU is present.
    device: "auto"
    # Whether to run the model with operators that are optimised for the device. false runs the plain PyTorch modules in float32, which is slower.
    tuned: true
    # How many CPU threads the model uses. 0 uses one for each core, and nodes on the same machine divide the cores among them.
    threads: 0
    # Detections that score below this are dropped, and a tracked target that scores below it is reported as lost. 0 uses the threshold that is stored with the model.
    score_threshold: 0.0
    # How many results to produce per second of event time. 0 uses the default: 200 for detection, 20 for segmentation and depth, and one for each frame for tracking.
    publish_rate: 0.0
    # A pixel that keeps firing more events per second than this is ignored until it slows down. 0 turns this filter off.
    hot_pixel_rate: 0
    # An event is dropped as noise unless one of the eight pixels around it fired within this many milliseconds before it. 0 turns this filter off.
    noise_support: 0.0
    # How a separate frame camera is turned against the event camera. Its frames are then aligned with the events, which needs both cameras' calibrations. Give roll,pitch,yaw in degrees (0,0,5 is turned 5 degrees to the left), or the nine numbers of the matrix from the event camera's optical frame to its own, or stereo if both were calibrated as a pair.
    frame_rotation: ""
    # The calibration of a separate frame camera, as the YAML file that camera_calibration writes. By default, the camera_info beside its image topic is used.
    frame_calibration: ""
    # A file with the 3x3 matrix that maps a separate frame camera's pixels to the event camera's. Its frames are then aligned with the events without any calibration.
    frame_homography: ""
    # The path of the event camera's calibration, as the YAML file that camera_calibration writes. If it is empty, the calibration is read from the camera_info topic.
    calibration: ""
    # The frame id to put on the results. If it is empty, the results get the frame id of the events.
    frame_id: ""
    # Whether the node subscribes to the camera's frames. Set it to false for a camera that sends only events, so that the node does not warn about missing frames.
    use_frames: true
    # What the node does when the model cannot keep up. With drop, it stays current: it publishes less often, then takes longer steps, and finally drops the oldest events. With queue, it processes every message, and its results come late.
    overload: "drop"
    # When the model cannot keep up and overload is drop, the node lowers its publishing rate to this value to save time.
    min_publish_rate: 20.0
    # How much memory the messages that wait to be processed may use. Beyond this the oldest are dropped, even if overload is queue.
    max_queue_mb: 512
    # How often the debug image is drawn. It is drawn only while someone subscribes.
    debug_rate: 20.0
    # The sensor width for which the model is prepared at start-up. A sensor of another size works too, but its first packet then takes about a second longer.
    expected_width: 346
    # The sensor height for which the model is prepared at start-up. It goes together with expected_width.
    expected_height: 260
    # Whether the node configures and activates itself when it starts. Set it to false if a lifecycle manager does that.
    autostart: true
    # The box around the object to follow, written as x1,y1,x2,y2 in the sensor's pixels. Setting it again starts a new target.
    target: ""
    # The id of a detection to follow. The node takes that object's box from the detections topic. 0 chooses no detection.
    target_id: 0
