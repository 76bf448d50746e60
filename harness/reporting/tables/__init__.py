"""Tables as text, and their formats."""
