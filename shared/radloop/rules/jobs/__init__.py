"""Background work. The jobs table is the truth; a broker message only says which row to look at."""
