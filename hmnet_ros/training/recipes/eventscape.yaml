# Depth on Eventscape, from scratch.
task: depth
variant: B3-fuse
iterations: 135690
zoom: 1
optimiser: adamw
learning_rate: 2e-4
batch: 16
precision: bfloat16
share_without_frames: 0
