"""What a person should know of a run before they accept it, and what they can do about it."""
