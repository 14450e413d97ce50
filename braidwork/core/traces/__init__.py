"""Events once they have happened: as records, on disk, as a tree, and as exported spans."""
