"""One identity for each track, across cameras and without labels. Start at `link_tracks` in linker.py."""
