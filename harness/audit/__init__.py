"""Export a split for another system, and score its top-k lists, with no training and no Ray."""
