# track-nano's only stage. It starts from random weights, so give no --start-from.
# Give a folder of photographs as --imagery.
task: tracking
replays: 4
iterations: 7000
batch: 32
learning_rate: 0.004
precision: bfloat16
