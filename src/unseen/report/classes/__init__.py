"""The parts of a report that are particular to predicting one of several classes."""
