"""The four datasets of the HMNet paper, read as they are downloaded."""
