"""Each trial takes a count, does the work in the current folder, checks it, and gives a figure."""
