# Segmentation on DSEC-Semantic, from scratch. The L variants had most_events: 6000000.
task: segmentation
variant: B3
iterations: 90900
zoom: 2
most_events: 8000000
optimiser: adamw
learning_rate: 2e-4
batch: 16
precision: bfloat16
share_without_frames: 0
