"""The part of a prediction that continues beyond the training range: slopes and cycles."""
