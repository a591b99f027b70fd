"""From users' files to blocks of samples. Every format takes one path: tables, then blocks."""
