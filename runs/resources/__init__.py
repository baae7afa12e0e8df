"""What clients create and read: assistants, threads, states, runs, crons and the store."""
