# Trains det-nano's image encoder, on single instants. Give --dataset.
variant: mobile
stills: true
classes: car=car+bus+truck,pedestrian,rider
generated_share: 0.24
share_without_frames: 0.75
full_size_share: 0.12
replays: 7
batch: 48
learning_rate: 3e-3
iterations: 18000
