"""Show the book: the scrape, the web server, the status page and the other outputs."""
