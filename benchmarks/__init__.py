"""Each module measures one kind of work beside a peer. ./scripts/benchmark runs them."""
