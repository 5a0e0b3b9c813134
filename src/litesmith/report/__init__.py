"""What people read about a model or a conversion."""
