"""Using a trained model, without Lightning."""
