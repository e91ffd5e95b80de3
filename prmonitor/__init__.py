"""Per-class precision and recall of classifiers in production."""
