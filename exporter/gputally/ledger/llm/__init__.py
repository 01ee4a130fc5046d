"""LLM servers' readings in, counters of tokens and of each model's GPU time out."""
