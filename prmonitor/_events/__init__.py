"""Events as columns, and the terms that every part shares."""
