"""A zip file from which a reviewer rebuilds the tables and reruns the trials."""
