"""The report as one HTML file: the template, its styles, and the shapes that it draws."""
