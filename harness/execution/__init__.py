"""Where trials run, and the search that proposes them."""
