# The second of det-nano's two stages: its memories and head, on streams.
# Give --dataset, and the first stage's model as --start-from.
freeze_detail: true
classes: car=car+bus+truck,pedestrian,rider
generated_share: 0.5
share_without_frames: 0.35
full_size_share: 0.15
replays: 5
batch: 16
learning_rate: 4e-3
iterations: 1200
