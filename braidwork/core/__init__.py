"""The nouns that every layer shares, and the seams through which outer layers plug in."""
