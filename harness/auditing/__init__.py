"""Score top-k lists that any other system made, with no training and no Ray."""
