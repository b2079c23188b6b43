# Trains the decoder of nano's segmentation head, on single instants, and keeps the other heads.
# Give --dataset, and a model with a trained image encoder as --start-from.
task: segmentation
stills: true
keep_heads: true
generated_share: 0.4
share_without_frames: 0.75
full_size_share: 0.25
replays: 8
furniture: 8
queue_share: 0.15
class_balance: 0.3
batch: 24
learning_rate: 4e-3
iterations: 4000
