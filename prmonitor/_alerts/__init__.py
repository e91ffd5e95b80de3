"""The rules that judge the counts, and the words for what they find."""
