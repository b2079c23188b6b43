# Trains det-nano's memories and head, on streams.
# Give --dataset, and a model with a trained encoder as --start-from.
freeze_detail: true
classes: car=car+bus+truck,pedestrian,rider
generated_share: 0.5
share_without_frames: 0.35
full_size_share: 0.15
replays: 5
batch: 16
learning_rate: 4e-3
iterations: 1000
