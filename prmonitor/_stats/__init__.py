"""Pure mathematics on arrays. Each file holds one method."""
