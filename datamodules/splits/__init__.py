"""Groups of related images, and the splits and folds that keep them together."""
