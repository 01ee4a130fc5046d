"""A report or a bill as one HTML file: the templates, their styles, and the shapes that they draw."""
