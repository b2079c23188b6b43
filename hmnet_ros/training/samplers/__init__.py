"""What a model trains on. Each sampler plans batches, as ``loading.Sampler`` describes."""
