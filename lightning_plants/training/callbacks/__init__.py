"""What a run adds to a LightningModule's steps."""
