"""Day files on disk, and their copy on the Hugging Face Hub."""
