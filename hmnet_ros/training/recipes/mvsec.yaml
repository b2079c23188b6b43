# Depth on MVSEC's outdoor_day2, after Eventscape.
task: depth
start_from: eventscape-b3-fuse
iterations: 5610
zoom: 1
optimiser: adamw
learning_rate: 2e-4
batch: 16
precision: bfloat16
share_without_frames: 0
