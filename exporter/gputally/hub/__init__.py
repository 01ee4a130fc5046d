"""The Hugging Face Hub, for both halves of gputally.

huggingface_hub runs only in a child process: its calls have no dependable time-out, and it would
double the exporter's memory. `session` is the parent's side and `worker` the child's.
"""
