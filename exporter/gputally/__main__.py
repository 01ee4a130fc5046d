from gputally.cli import main

main()
