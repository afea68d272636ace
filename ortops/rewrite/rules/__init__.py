"""One file or folder for each feature. Each opens with the graph before and after, and then its conditions."""
