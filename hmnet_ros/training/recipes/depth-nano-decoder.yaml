# Trains the decoder of nano's depth head, on single instants, and keeps the other heads.
# Give --dataset, and a model with a trained image encoder as --start-from.
task: depth
stills: true
keep_heads: true
generated_share: 0.65
share_without_frames: 0.75
full_size_share: 0.8
replays: 8
furniture: 8
queue_share: 0.35
batch: 24
learning_rate: 4e-3
iterations: 4000
