"""PDF, Word, Excel and PowerPoint files as text. They are parsed in a child process."""
