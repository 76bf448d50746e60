"""See what an output folder holds, and remove what is no longer wanted."""
