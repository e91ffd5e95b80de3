"""Each wire format, as the plain values that the mapping sees."""
