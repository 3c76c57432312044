"""Label files, edited in place: what is not changed stays as it was written."""
