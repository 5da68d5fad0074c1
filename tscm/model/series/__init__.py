"""Models with time: an ordinary model of one step, run again and again."""
