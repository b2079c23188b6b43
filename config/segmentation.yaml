# The defaults. Copy this file, keep what you change, and pass it as params_file.
/**/hmnet_segmentation:
  ros__parameters:
    # A name from the zoo, or a checkpoint's path. auto is the task's default.
    model: "auto"
    # Where the model runs: auto, cpu, cuda or cuda:N. auto is the CPU for a bundled model, and CUDA, where it works, for any other.
    device: "auto"
    # Use the faster operators. false runs plain torch in float32.
    tuned: true
    # For the tuned CPU path. 0 is one for each core, shared among nodes.
    threads: 0
    # Results a second of event time. 0 is 20 for maps, and else all.
    publish_rate: 0.0
    # Mute a pixel that keeps firing faster than this. 0 is off.
    hot_pixel_rate: 0
    # Drop an event unless a neighbouring pixel fired this lately. 0 is off.
    noise_support: 0.0
    # The frame id of the results. By default, it is that of the events.
    frame_id: ""
    # Set it to false for a camera that sends no frames, so that none are awaited.
    use_frames: true
    # When behind: drop stays current, and queue keeps everything.
    overload: "drop"
    # The floor of publish_rate under overload.
    min_publish_rate: 20.0
    # Past this, the oldest waiting messages are dropped.
    max_queue_mb: 512
    # Of the overlay, while it has a subscriber.
    debug_rate: 20.0
    # The sensor to prepare for. Another size costs about a second at its first packet.
    expected_width: 346
    # See expected_width.
    expected_height: 260
    # Configure and activate without a lifecycle manager.
    autostart: true
    # The event camera's camera_calibration YAML file. It is used instead of camera_info.
    calibration: ""
