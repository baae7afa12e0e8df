"""The run engine, which the commands, the server and the workers all go through."""
