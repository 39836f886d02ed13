"""The ensemble behind `MixtureAnomalyDetector`."""
