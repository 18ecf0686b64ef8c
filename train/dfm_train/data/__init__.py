"""From folders of speech and noise to training batches."""
