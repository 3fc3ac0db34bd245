"""ARG-Mask RCNN and the detectors that it is compared with."""
