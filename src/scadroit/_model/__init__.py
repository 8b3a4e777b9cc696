"""The count model: how it is learned, and the questions that it answers."""
