# GEN1's second stage: 4,523 clips of 8.1 s. Give the first stage's model as start_from.
task: detection
start_from: gen1-b3-stage1
iterations: 45230
segment_steps: 162
segments: 10
zoom: 2
least_box: 30
optimiser: adamw
learning_rate: 2e-4
batch: 16
precision: bfloat16
share_without_frames: 0
