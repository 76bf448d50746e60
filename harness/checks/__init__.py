"""What `harness check` tests."""
