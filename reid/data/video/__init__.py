"""From a video and the output of a tracker to a directory of crops."""
