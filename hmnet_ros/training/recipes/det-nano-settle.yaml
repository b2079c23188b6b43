# Settles det-nano's image encoder on whole views, in which it meets more that is no object.
# Give --dataset, and the model of det-nano-encoder as --start-from.
variant: mobile
stills: true
classes: car=car+bus+truck,pedestrian,rider
generated_share: 0.22
share_without_frames: 0.85
full_size_share: 0.4
replays: 6
batch: 48
learning_rate: 6e-4
iterations: 800
seed: 1
