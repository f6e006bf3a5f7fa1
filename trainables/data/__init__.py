"""From a dataset's folder to augmented batches: readers, checks, the pack and augmentation."""
