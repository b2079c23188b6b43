# Detection on GEN1, from scratch.
task: detection
variant: B3
iterations: 407070
zoom: 2
least_box: 30
optimiser: adamw
learning_rate: 2e-4
batch: 16
precision: bfloat16
share_without_frames: 0
